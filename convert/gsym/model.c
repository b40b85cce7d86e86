#include "convert/gsym/model.h"

bool gsym_model_init(struct gsym_model *model)
{
    *model = (struct gsym_model){.names = string_table_create(), .paths = string_table_create()};
    return model->names && model->paths;
}

void gsym_model_deinit(struct gsym_model *model)
{
    vector_deinit(&model->functions);
    string_table_destroy(model->names);
    string_table_destroy(model->paths);
    arena_deinit(&model->arena);
    *model = (struct gsym_model){0};
}

static bool slice_rows(const struct gsym_function *function, struct gsym_range part,
                       struct arena *arena, struct gsym_function *out)
{
    const size_t first =
        MAX(count_up_to(function->rows, function->row_count, offset, part.offset), 1U) - 1;
    const size_t end =
        count_up_to(function->rows, function->row_count, offset, part.offset + part.size - 1);
    if (end <= first)
        return true;
    out->row_count = (uint32_t)(end - first);
    out->rows = arena_copy(arena, function->rows + first, out->row_count * sizeof *out->rows);
    for (size_t i = 0; out->rows && i < out->row_count; i++)
        out->rows[i].offset = MAX(out->rows[i].offset, part.offset) - part.offset;
    return out->rows != NULL;
}

/* Counts the calls and ranges that remain, and stores them if `out` has room. */
static size_t clip_inlines(const struct gsym_function *function, struct gsym_range part,
                           struct gsym_function *out)
{
    const struct gsym_range *range = function->ranges;
    size_t kept = 0;
    out->inline_count = 0;
    for (size_t i = 0; i < function->inline_count; i++) {
        struct gsym_inline call = function->inlines[i];
        const size_t kept_before = kept;
        for (const struct gsym_range *last = range + call.range_count; range < last; range++) {
            const uint32_t start = MAX(range->offset, part.offset);
            const uint32_t end = MIN(range->offset + range->size, part.offset + part.size);
            if (start < end && out->ranges)
                out->ranges[kept] = (struct gsym_range){start - part.offset, end - start};
            kept += start < end;
        }
        call.range_count = (uint32_t)(kept - kept_before);
        if (call.range_count && out->inlines)
            out->inlines[out->inline_count] = call;
        out->inline_count += call.range_count != 0;
    }
    return kept;
}

static bool slice_inlines(const struct gsym_function *function, struct gsym_range part,
                          struct arena *arena, struct gsym_function *out)
{
    const size_t range_count = clip_inlines(function, part, out);
    if (range_count == 0)
        return true;
    out->inlines = arena_allocate(arena, out->inline_count * sizeof *out->inlines);
    out->ranges = arena_allocate(arena, range_count * sizeof *out->ranges);
    return out->inlines && out->ranges && clip_inlines(function, part, out);
}

static bool slice_sites(const struct gsym_extras *whole, struct gsym_range part,
                        struct arena *arena, struct gsym_function *out)
{
    struct gsym_extras extras = {
        .sites = arena_allocate(arena, whole->site_count * sizeof *extras.sites)};
    if (!extras.sites)
        return false;
    for (size_t i = 0; i < whole->site_count; i++) {
        struct gsym_call_site site = whole->sites[i];
        site.return_offset -= part.offset;
        if (site.return_offset < part.size)
            extras.sites[extras.site_count++] = site;
    }
    out->extras = arena_copy(arena, &extras, sizeof extras);
    return out->extras != NULL;
}

bool gsym_function_slice(const struct gsym_function *function, uint64_t start, uint64_t end,
                         struct arena *arena, struct gsym_function *out)
{
    const struct gsym_range part = {(uint32_t)(start - function->start), (uint32_t)(end - start)};
    *out = (struct gsym_function){.start = start, .size = part.size, .name = function->name};
    return slice_rows(function, part, arena, out) && slice_inlines(function, part, arena, out) &&
           (!function->extras || slice_sites(function->extras, part, arena, out));
}
