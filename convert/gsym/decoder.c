#include "convert/gsym/decoder.h"

#include "convert/base/buffer.h"
#include "convert/base/table.h"
#include "convert/gsym/items.h"

#include <inttypes.h>

/* Records and strings may be shared, but not so often that a small file means endless work. */
#define MAX_SHARING 16
#define SHARING_ALLOWANCE MIB

/* The ranges of a call whose children are being read. */
struct open_call {
    size_t first_range;
    size_t range_count;
};

struct decoder {
    const struct gsym_reader *reader;
    struct gsym_model *model;
    struct error *error;
    uint64_t budget;
    struct table names; /* string offset to number + 1 */
    VECTOR(uint32_t) files;
    VECTOR(struct gsym_row) rows;
    VECTOR(struct gsym_inline) inlines;
    VECTOR(struct gsym_range) ranges;
    VECTOR(struct open_call) open;
};

static bool fault(struct decoder *decoder, const char *what)
{
    return fail(decoder->error, ERROR_DAMAGED, "%s", what);
}

static bool spend(struct decoder *decoder, uint64_t bytes)
{
    if (bytes > decoder->budget)
        return fail(decoder->error, ERROR_LIMIT,
                    "records and strings are shared more than %d times over", MAX_SHARING);
    decoder->budget -= bytes;
    return true;
}

static bool decode_name(struct decoder *decoder, uint64_t offset, uint32_t *name)
{
    const uint64_t known = table_get(&decoder->names, offset);
    if (known) {
        *name = (uint32_t)(known - 1);
        return true;
    }
    const struct text text = span_string(decoder->reader->strings, offset);
    if (!text.data)
        return fault(decoder, "a name is outside the string table");
    *name = string_table_add(decoder->model->names, text);
    return spend(decoder, text.size) &&
           (table_set(&decoder->names, offset, (uint64_t)*name + 1) || fail_memory(decoder->error));
}

static bool decode_file(struct decoder *decoder, uint64_t index, uint32_t *file)
{
    if (index && index >= decoder->files.count)
        return fault(decoder, "a file index is outside the file table");
    *file = index ? decoder->files.items[index] : 0;
    return true;
}

static bool decode_file_table(struct decoder *decoder)
{
    CLEANUP(buffer_deinit) struct buffer path = {0};
    for (uint32_t index = 0; index < decoder->reader->file_count; index++) {
        const char *directory;
        const char *basename;
        if (!gsym_reader_file(decoder->reader, index, &directory, &basename))
            return fail(decoder->error, ERROR_DAMAGED,
                        "file %u has a name outside the string table", index);
        path.size = 0;
        buffer_printf(&path, "%s%s%s", directory, directory[0] ? "/" : "", basename);
        /* Every file repeats its directory, so a path of usual length is free. */
        if (path.size > PATH_MAX && !spend(decoder, path.size))
            return false;
        if (path.failed || !vector_push(&decoder->files, string_table_add(decoder->model->paths,
                                                                          buffer_text(&path))))
            return fail_memory(decoder->error);
    }
    return true;
}

static bool decode_lines(struct decoder *decoder, struct cursor item,
                         struct gsym_function *function)
{
    struct gsym_lines lines = gsym_lines_begin(item);
    decoder->rows.count = 0;
    while (gsym_lines_next(&lines)) {
        struct gsym_row row = {.offset = (uint32_t)lines.offset, .line = lines.line};
        if (lines.offset > gsym_function_reach(function))
            return fault(decoder, "a line row is past the function's end");
        if (!decode_file(decoder, lines.file, &row.file))
            return false;
        if (!vector_push(&decoder->rows, row))
            return fail_memory(decoder->error);
    }
    if (lines.cursor.failed)
        return fault(decoder, "its line table is malformed");
    function->row_count = (uint32_t)decoder->rows.count;
    function->rows = arena_copy(&decoder->model->arena, decoder->rows.items,
                                decoder->rows.count * sizeof *function->rows);
    return function->rows || fail_memory(decoder->error);
}

static bool parent_holds(const struct decoder *decoder, struct gsym_range range)
{
    const struct open_call *parent = vector_last(&decoder->open);
    const struct gsym_range *ranges = decoder->ranges.items + parent->first_range;
    const size_t before = count_up_to(ranges, parent->range_count, offset, range.offset);
    return before && fits_within(range.offset - ranges[before - 1].offset, range.size,
                                 ranges[before - 1].size);
}

static bool decode_ranges(struct decoder *decoder, struct gsym_node node,
                          const struct gsym_function *function)
{
    const bool is_root = decoder->open.count == 0;
    const uint64_t base =
        is_root ? 0 : decoder->ranges.items[vector_last(&decoder->open)->first_range].offset;
    uint64_t previous_end = 0;
    for (uint64_t i = 0; i < node.range_count; i++) {
        const uint64_t offset = cursor_uleb(&node.ranges);
        const uint64_t size = cursor_uleb(&node.ranges);
        const struct gsym_range range = {(uint32_t)(base + offset), (uint32_t)size};
        if (!fits_within(offset, size, gsym_function_reach(function) - base) ||
            (!is_root && !parent_holds(decoder, range)))
            return fault(decoder, "an inlined call lies outside its caller");
        if (range.offset < previous_end)
            return fault(decoder, "an inlined call's ranges are out of order");
        previous_end = range.offset + range.size;
        if (!vector_push(&decoder->ranges, range))
            return fail_memory(decoder->error);
    }
    return true;
}

static bool decode_call(struct decoder *decoder, const struct gsym_node *node,
                        const struct gsym_function *function)
{
    const struct open_call opened = {decoder->ranges.count, node->range_count};
    struct gsym_inline call = {.call_line = node->call_line,
                               .depth = (uint32_t)decoder->open.count,
                               .range_count = (uint32_t)node->range_count};
    if (call.depth > GSYM_MAX_INLINE_DEPTH)
        return fail(decoder->error, ERROR_LIMIT, "calls are inlined more than %d deep",
                    GSYM_MAX_INLINE_DEPTH);
    if (!decode_ranges(decoder, *node, function) || !decode_name(decoder, node->name, &call.name) ||
        !decode_file(decoder, node->call_file, &call.call_file))
        return false;
    return (vector_push(&decoder->inlines, call) &&
            (!node->has_children || vector_push(&decoder->open, opened))) ||
           fail_memory(decoder->error);
}

static bool decode_inlines(struct decoder *decoder, struct cursor item,
                           struct gsym_function *function)
{
    decoder->inlines.count = decoder->ranges.count = decoder->open.count = 0;
    do {
        struct gsym_node node;
        if (!gsym_node_read(decoder->reader, &item, &node) ||
            (node.range_count == 0 && decoder->open.count == 0))
            return fault(decoder, "its inline tree is malformed");
        if (node.range_count == 0)
            decoder->open.count--;
        else if (!decode_call(decoder, &node, function))
            return false;
    } while (decoder->open.count);

    /* The root is the function itself, which the model does not repeat. */
    const size_t root_ranges = decoder->inlines.items[0].range_count;
    struct arena *arena = &decoder->model->arena;
    function->inline_count = (uint32_t)decoder->inlines.count - 1;
    function->inlines = arena_copy(arena, decoder->inlines.items + 1,
                                   function->inline_count * sizeof *function->inlines);
    function->ranges = arena_copy(arena, decoder->ranges.items + root_ranges,
                                  (decoder->ranges.count - root_ranges) * sizeof *function->ranges);
    return (function->inlines && function->ranges) || fail_memory(decoder->error);
}

/* Reads a count, and makes room for that many items. Each takes 4 bytes of the file or more. */
static void *decode_array(struct decoder *decoder, struct cursor *item, size_t item_size,
                          uint32_t *count)
{
    *count = cursor_u32(item);
    if (item->failed || *count > cursor_left(item) / sizeof(uint32_t)) {
        fault(decoder, "a list is longer than its record");
        return NULL;
    }
    void *items = arena_allocate(&decoder->model->arena, *count * item_size);
    if (!items)
        error_set_memory(decoder->error);
    return items;
}

static bool decode_call_sites(struct decoder *decoder, struct cursor item,
                              struct gsym_extras *extras)
{
    extras->sites = decode_array(decoder, &item, sizeof *extras->sites, &extras->site_count);
    for (size_t i = 0; extras->sites && i < extras->site_count; i++) {
        struct gsym_call_site *site = &extras->sites[i];
        site->return_offset = cursor_u64(&item);
        site->flags = cursor_u8(&item);
        site->callees = decode_array(decoder, &item, sizeof *site->callees, &site->callee_count);
        if (!site->callees)
            return false;
        for (size_t callee = 0; callee < site->callee_count; callee++)
            if (!decode_name(decoder, cursor_uint(&item, decoder->reader->word),
                             &site->callees[callee]))
                return false;
    }
    return extras->sites && (!item.failed || fault(decoder, "its call sites are cut short"));
}

static bool decode_record(struct decoder *decoder, struct cursor cursor, bool is_merged,
                          struct gsym_function *function);

static bool decode_merged(struct decoder *decoder, struct cursor item, uint64_t start,
                          struct gsym_extras *extras)
{
    extras->merged = decode_array(decoder, &item, sizeof *extras->merged, &extras->merged_count);
    for (size_t i = 0; extras->merged && i < extras->merged_count; i++) {
        extras->merged[i] = (struct gsym_function){.start = start};
        if (!decode_record(decoder, cursor_take(&item, cursor_u32(&item)), true,
                           &extras->merged[i]))
            return false;
    }
    return extras->merged != NULL;
}

static bool decode_extras(struct decoder *decoder, const struct cursor *items,
                          struct gsym_function *function)
{
    struct gsym_extras extras = {0};
    if (!items[GSYM_ITEM_MERGED].at && !items[GSYM_ITEM_CALL_SITES].at)
        return true;
    if ((items[GSYM_ITEM_MERGED].at &&
         !decode_merged(decoder, items[GSYM_ITEM_MERGED], function->start, &extras)) ||
        (items[GSYM_ITEM_CALL_SITES].at &&
         !decode_call_sites(decoder, items[GSYM_ITEM_CALL_SITES], &extras)))
        return false;
    function->extras = arena_copy(&decoder->model->arena, &extras, sizeof extras);
    return function->extras || fail_memory(decoder->error);
}

static bool decode_record(struct decoder *decoder, struct cursor cursor, bool is_merged,
                          struct gsym_function *function)
{
    const uint8_t *start = cursor.at;
    struct gsym_record record;
    if (!gsym_record_read(decoder->reader, &cursor, &record))
        return fault(decoder, "its record is cut short or outside the file");
    const struct cursor *items = record.items;
    if (record.unknown_item)
        return fail(decoder->error, ERROR_DAMAGED, "its record has an item of unknown type %u",
                    record.unknown_item);
    if (is_merged && items[GSYM_ITEM_MERGED].at)
        return fault(decoder, "a merged function has merged functions of its own");
    if (record.size > UINT64_MAX - function->start)
        return fault(decoder, "it runs past the last address");
    function->size = record.size;
    return spend(decoder, (uint64_t)(cursor.at - start)) &&
           decode_name(decoder, record.name, &function->name) &&
           (function->name || fault(decoder, "it has no name")) &&
           (!items[GSYM_ITEM_LINES].at ||
            decode_lines(decoder, items[GSYM_ITEM_LINES], function)) &&
           (!items[GSYM_ITEM_INLINES].at ||
            decode_inlines(decoder, items[GSYM_ITEM_INLINES], function)) &&
           decode_extras(decoder, items, function);
}

static bool decode_functions(struct decoder *decoder)
{
    const struct gsym_reader *reader = decoder->reader;
    struct error *error = decoder->error;
    uint64_t previous = reader->base;
    for (uint32_t index = 0; index < reader->function_count; index++) {
        struct gsym_function function = {.start = gsym_reader_start(reader, index)};
        if (!(function.start >= previous || fault(decoder, "the address table is not sorted")) ||
            !decode_record(decoder, gsym_reader_record(reader, index), false, &function)) {
            error_reword(error, "function %u at 0x%" PRIx64 ": %s", index, function.start,
                         error->message);
            return false;
        }
        if (!vector_push(&decoder->model->functions, function))
            return fail_memory(error);
        previous = function.start;
    }
    return (!string_table_failed(decoder->model->names) &&
            !string_table_failed(decoder->model->paths)) ||
           fail_memory(error);
}

bool gsym_decode(const struct gsym_reader *reader, struct gsym_model *model, struct error *error)
{
    struct decoder decoder = {.reader = reader, .model = model, .error = error};
    decoder.budget =
        SHARING_ALLOWANCE + MAX_SHARING * ((uint64_t)reader->records.size + reader->strings.size);
    model->base = reader->base;
    model->id = reader->id;
    model->big_endian = reader->big_endian;
    const bool decoded = decode_file_table(&decoder) && decode_functions(&decoder);
    table_deinit(&decoder.names);
    vector_deinit(&decoder.files);
    vector_deinit(&decoder.rows);
    vector_deinit(&decoder.inlines);
    vector_deinit(&decoder.ranges);
    vector_deinit(&decoder.open);
    return decoded;
}
