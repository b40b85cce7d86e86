#include "convert/go/function.h"

/* PCDATA_InlTreeIndex and FUNCDATA_InlTree. */
enum { CALL_TABLE_SLOT = 2, CALLS_SLOT = 3 };

void go_decoder_deinit(struct go_decoder *decoder)
{
    table_deinit(&decoder->path_numbers);
    vector_deinit(&decoder->files);
    vector_deinit(&decoder->lines);
    vector_deinit(&decoder->inlined);
    vector_deinit(&decoder->rows);
    vector_deinit(&decoder->calls);
    vector_deinit(&decoder->order);
}

/* The string at `offset`, or NULL if there is none. Many could share a long one, so it is paid for.
 */
static const char *read_string(struct go_decoder *decoder, struct span table, uint32_t offset)
{
    const struct text text = span_string(table, offset);
    return text.size && conversion_spend(decoder->conversion, text.size) ? text.data : NULL;
}

static uint32_t read_slot(struct cursor *cursor, uint64_t count, uint32_t slot, uint32_t absent)
{
    struct cursor slots = cursor_take(cursor, count * sizeof(uint32_t));
    cursor_skip(&slots, slot * sizeof(uint32_t));
    return slot < count ? cursor_u32(&slots) : absent;
}

bool go_function_read(struct go_decoder *decoder, uint64_t index, struct go_function *out)
{
    const struct go_module *module = decoder->module;
    struct cursor entry =
        cursor_at(module->functions, index * 2 * sizeof(uint32_t), module->big_endian);
    const uint32_t start = cursor_u32(&entry);
    struct cursor cursor = cursor_at(module->functions, cursor_u32(&entry), module->big_endian);
    const uint32_t next_start = cursor_u32(&entry);
    *out =
        (struct go_function){.start = go_module_address(module, start), .room = next_start - start};

    struct cursor fixed = cursor_take(&cursor, module->layout->function_size - 1U);
    const uint32_t own_start = cursor_u32(&fixed);
    out->name = read_string(decoder, module->names, cursor_u32(&fixed));
    cursor_skip(&fixed, 3 * sizeof(uint32_t)); /* arguments, deferred return, stack sizes */
    out->file_table = cursor_u32(&fixed);
    out->line_table = cursor_u32(&fixed);
    const uint32_t table_count = cursor_u32(&fixed);
    out->first_file = cursor_u32(&fixed);
    const uint8_t data_count = cursor_u8(&cursor);
    out->call_table = read_slot(&cursor, table_count, CALL_TABLE_SLOT, 0);
    out->calls = read_slot(&cursor, data_count, CALLS_SLOT, NO_INDEX);
    return !cursor.failed && own_start == start && start <= next_start &&
           (out->name || !out->line_table);
}

/* A table is pairs of steps, of the value and of the address. The value starts at -1. */
static bool read_runs(struct go_decoder *decoder, uint32_t table, uint32_t limit, go_run_list *runs)
{
    const struct go_module *module = decoder->module;
    runs->count = 0;
    if (table == 0)
        return true;
    struct cursor cursor = cursor_at(module->values, table, module->big_endian);
    const uint8_t *const first = cursor.at;
    uint32_t value = UINT32_MAX;
    uint64_t end = 0;
    for (uint32_t step = (uint32_t)cursor_uleb(&cursor); end <= limit;) {
        const uint64_t start = end;
        value += (step >> 1) ^ (0 - (step & 1));
        end += (uint64_t)(uint32_t)cursor_uleb(&cursor) * module->quantum;
        if (end > start &&
            !vector_push(runs, (struct go_run){(uint32_t)start, (uint32_t)end, (int32_t)value}))
            return conversion_out_of_memory(decoder->conversion);
        step = (uint32_t)cursor_uleb(&cursor);
        if (step == 0)
            break;
    }
    return conversion_spend(decoder->conversion, (uint64_t)(cursor.at - first)) && !cursor.failed &&
           end <= limit;
}

bool go_function_measure(struct go_decoder *decoder, const struct go_function *function,
                         uint32_t *size)
{
    if (!read_runs(decoder, function->line_table, function->room, &decoder->lines))
        return false;
    *size = decoder->lines.count ? vector_last(&decoder->lines)->end : 0;
    return true;
}

/* The model's number for a file of the function's unit. */
static uint32_t path_number(struct go_decoder *decoder, const struct go_function *function,
                            int32_t file)
{
    const struct go_module *module = decoder->module;
    struct cursor cursor = cursor_at(
        module->unit_files, ((uint64_t)function->first_file + (uint32_t)file) * sizeof(uint32_t),
        module->big_endian);
    const uint32_t stored = cursor_u32(&cursor);
    const uint32_t offset = cursor.failed ? NO_INDEX : stored;
    uint32_t number = (uint32_t)table_get(&decoder->path_numbers, offset);
    if (number)
        return number;
    const char *path = read_string(decoder, module->paths, offset) ?: GSYM_UNKNOWN;
    number = string_table_add(decoder->conversion->model->paths, text_of(path));
    if (!number || !table_set(&decoder->path_numbers, offset, number))
        conversion_abort_for_memory(decoder->conversion);
    return number;
}

/* Files and lines have a table each. A row starts wherever either changes. */
static bool build_rows(struct go_decoder *decoder, const struct go_function *function,
                       struct gsym_function *out)
{
    if (!read_runs(decoder, function->file_table, out->size, &decoder->files) ||
        decoder->files.count == 0 || vector_last(&decoder->files)->end != out->size)
        return false;
    if (!vector_resize(&decoder->rows, decoder->files.count + decoder->lines.count))
        return conversion_out_of_memory(decoder->conversion);
    struct gsym_row *rows = decoder->rows.items;
    const struct go_run *line = decoder->lines.items;
    uint32_t count = 0;
    VECTOR_EACH (file, &decoder->files) {
        const uint32_t path = path_number(decoder, function, file->value);
        for (uint32_t offset = file->start; offset < file->end;) {
            const struct gsym_row row = {offset, path, (uint32_t)MAX(line->value, 0)};
            if (count == 0 || row.file != rows[count - 1].file || row.line != rows[count - 1].line)
                rows[count++] = row;
            offset = MIN(line->end, file->end);
            line += offset == line->end;
        }
    }
    out->row_count = count;
    out->rows = arena_copy(&decoder->conversion->model->arena, rows, count * sizeof *rows);
    return out->rows || conversion_out_of_memory(decoder->conversion);
}

/* The number of the innermost call in a run. */
static uint32_t call_of(const struct go_run *run)
{
    return run->value < 0 ? 0 : (uint32_t)run->value + 1;
}

/* An entry names an instruction of the caller, which gives the call its parent and its line. */
static bool read_call(struct go_decoder *decoder, const struct go_function *function,
                      const struct gsym_function *out, uint32_t number)
{
    const struct go_module *module = decoder->module;
    const struct go_layout *layout = module->layout;
    const uint64_t entry = function->calls + (uint64_t)(number - 1) * layout->call_size;
    struct cursor cursor =
        cursor_at(module->function_data, entry + layout->call_name_offset, module->big_endian);
    const char *name = read_string(decoder, module->names, cursor_u32(&cursor));
    const uint32_t site = cursor_u32(&cursor);
    if (cursor.failed || !name || site >= vector_last(&decoder->inlined)->end)
        return false;
    const go_run_list *runs = &decoder->inlined;
    const struct gsym_row *row =
        &out->rows[count_up_to(out->rows, out->row_count, offset, site) - 1];
    struct go_call *call = &decoder->calls.items[number];
    call->parent = call_of(&runs->items[count_up_to(runs->items, runs->count, end, site)]);
    call->node = (struct gsym_inline){
        .name = string_table_add(decoder->conversion->model->names, text_of(name)),
        .call_file = row->file,
        .call_line = row->line};
    return call->parent < number;
}

/* Reads the calls that have code, and those above them. A parent has the lower number. */
static bool read_calls(struct go_decoder *decoder, const struct go_function *function,
                       const struct gsym_function *out)
{
    uint32_t last = 0;
    VECTOR_EACH (run, &decoder->inlined)
        last = MAX(last, call_of(run));
    if (last > decoder->module->function_data.size / decoder->module->layout->call_size ||
        !conversion_spend(decoder->conversion, last))
        return false;
    if (!vector_resize(&decoder->calls, (size_t)last + 1))
        return conversion_out_of_memory(decoder->conversion);
    struct go_call *calls = memset(decoder->calls.items, 0, decoder->calls.count * sizeof *calls);
    calls[0].family_size = 1;
    VECTOR_EACH (run, &decoder->inlined)
        calls[call_of(run)].family_size = 1;
    for (uint32_t number = last; number > 0; number--) {
        if (calls[number].family_size == 0)
            continue;
        if (!read_call(decoder, function, out, number))
            return false;
        struct go_call *parent = &calls[calls[number].parent];
        parent->family_size = MAX(parent->family_size, 1U) + calls[number].family_size;
    }
    return true;
}

/* Gives each call its depth, and its place in depth-first order. */
static bool place_calls(struct go_decoder *decoder)
{
    struct go_call *calls = decoder->calls.items;
    if (!vector_resize(&decoder->order, calls[0].family_size - 1))
        return conversion_out_of_memory(decoder->conversion);
    for (struct go_call *call = calls + 1; call < calls + decoder->calls.count; call++) {
        if (call->family_size == 0)
            continue;
        struct go_call *parent = &calls[call->parent];
        call->node.depth = parent->node.depth + 1;
        decoder->order.items[parent->next_place] = (uint32_t)(call - calls);
        call->next_place = parent->next_place + 1;
        parent->next_place += call->family_size;
        if (call->node.depth >= GSYM_MAX_INLINE_DEPTH)
            return false;
    }
    return true;
}

/* Adds each run to its call and to all above that. Without `ranges`, they are only counted. */
static bool spread_runs(struct go_decoder *decoder, struct gsym_range *ranges)
{
    struct go_call *calls = decoder->calls.items;
    VECTOR_EACH (call, &decoder->calls)
        call->reached = call->node.range_count = 0;
    VECTOR_EACH (run, &decoder->inlined) {
        struct go_call *call = &calls[call_of(run)];
        if (!ranges && !conversion_spend(decoder->conversion, call->node.depth))
            return false;
        for (; call != calls; call = &calls[call->parent]) {
            const bool is_new = call->reached == 0 || call->reached != run->start;
            call->node.range_count += is_new;
            call->reached = run->end;
            if (!ranges)
                continue;
            struct gsym_range *range = &ranges[call->first_range + call->node.range_count - 1];
            if (is_new)
                range->offset = run->start;
            range->size = run->end - range->offset;
        }
    }
    return true;
}

static bool build_inlines(struct go_decoder *decoder, const struct go_function *function,
                          struct gsym_function *out)
{
    struct arena *arena = &decoder->conversion->model->arena;
    if (!read_runs(decoder, function->call_table, out->size, &decoder->inlined) ||
        !read_calls(decoder, function, out) || !place_calls(decoder) || !spread_runs(decoder, NULL))
        return false;
    out->inline_count = (uint32_t)decoder->order.count;
    if (out->inline_count == 0)
        return true;
    out->inlines = arena_allocate(arena, out->inline_count * sizeof *out->inlines);
    if (!out->inlines)
        return conversion_out_of_memory(decoder->conversion);
    size_t range_count = 0;
    for (size_t place = 0; place < out->inline_count; place++) {
        struct go_call *call = &decoder->calls.items[decoder->order.items[place]];
        out->inlines[place] = call->node;
        call->first_range = range_count;
        range_count += call->node.range_count;
    }
    out->ranges = arena_allocate(arena, range_count * sizeof *out->ranges);
    return out->ranges ? spread_runs(decoder, out->ranges)
                       : conversion_out_of_memory(decoder->conversion);
}

bool go_function_decode(struct go_decoder *decoder, const struct go_function *function,
                        struct gsym_function *out)
{
    *out = (struct gsym_function){
        .start = function->start,
        .size = vector_last(&decoder->lines)->end,
        .name = string_table_add(decoder->conversion->model->names, text_of(function->name))};
    return build_rows(decoder, function, out) &&
           (function->calls == NO_INDEX || build_inlines(decoder, function, out));
}
