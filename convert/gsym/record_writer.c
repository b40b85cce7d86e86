#include "convert/gsym/record_writer.h"

#include "convert/gsym/format.h"

/* A special opcode steps the line within this window, and the address by up to 30. */
enum { SMALLEST_STEP = -2, LARGEST_STEP = 5, STEP_COUNT = LARGEST_STEP - SMALLEST_STEP + 1 };

enum { MAX_U32_LEB_SIZE = 5, MAX_ROW_SIZE = 3 * (1 + MAX_U32_LEB_SIZE) };

/* Writes a placeholder for a length, and returns where the measured bytes start. */
static size_t begin_length(struct buffer *out)
{
    buffer_uint(out, sizeof(uint32_t), 0);
    return out->size;
}

static void end_length(struct record_writer *writer, size_t start)
{
    struct buffer *out = &writer->out;
    writer->too_large |= out->size - start > UINT32_MAX;
    if (!out->failed)
        store_uint(out->data + start - sizeof(uint32_t), sizeof(uint32_t), out->big_endian,
                   out->size - start);
}

static size_t begin_item(struct buffer *out, enum gsym_item type)
{
    buffer_uint(out, sizeof(uint32_t), type);
    return begin_length(out);
}

/* Which opcodes a row needs cannot be predicted, so each is written and then kept or not. */
static ALWAYS_INLINE uint8_t *keep_if(bool is_needed, uint8_t *start, const uint8_t *end)
{
    return start + ((size_t)(end - start) & -(size_t)is_needed);
}

static ALWAYS_INLINE uint8_t *store_row(uint8_t *at, uint64_t address_step, int64_t line_step)
{
    const uint64_t lowest = GSYM_LINE_FIRST_SPECIAL + address_step * STEP_COUNT;
    const bool is_near = lowest + STEP_COUNT - 1 <= GSYM_LINE_LAST_SPECIAL;
    const bool is_special = is_near & ((uint64_t)(line_step - SMALLEST_STEP) < STEP_COUNT);
    *at = GSYM_LINE_ADVANCE_LINE;
    at = keep_if(!is_special & (line_step != 0), at, store_sleb(at + 1, line_step));
    if (UNLIKELY(!is_near)) {
        *at = GSYM_LINE_ADVANCE_ADDRESS;
        return store_uleb(at + 1, address_step);
    }
    *at = (uint8_t)(lowest + (uint64_t)-SMALLEST_STEP +
                    ((uint64_t)line_step & -(uint64_t)is_special));
    return at + 1;
}

static void write_lines(struct buffer *out, const struct gsym_numbering *numbering,
                        const struct gsym_function *function)
{
    if (!buffer_reserve(out, ((size_t)function->row_count + 1) * MAX_ROW_SIZE))
        return;
    const uint32_t *file_indexes = numbering->file_indexes;
    struct gsym_row previous = {.file = 1, .line = function->rows[0].line};
    uint8_t *at = store_sleb(out->data + out->size, SMALLEST_STEP);
    at = store_sleb(at, LARGEST_STEP);
    at = store_uleb(at, previous.line);
    for (const struct gsym_row *next = function->rows, *end = next + function->row_count;
         next < end; next++) {
        const struct gsym_row row = {next->offset, file_indexes[next->file], next->line};
        *at = GSYM_LINE_SET_FILE;
        at = keep_if(row.file != previous.file, at, store_uleb(at + 1, row.file));
        at = store_row(at, row.offset - previous.offset, (int64_t)row.line - previous.line);
        previous = row;
    }
    *at++ = GSYM_LINE_END;
    out->size = (size_t)(at - out->data);
}

/* Writes a call, and ends as many lists of children as lie between it and the next call. */
static ALWAYS_INLINE void write_call(struct buffer *out, const struct gsym_numbering *numbering,
                                     const struct gsym_inline call, const struct gsym_range *ranges,
                                     uint32_t base, uint32_t next_depth)
{
    const size_t closed = next_depth < call.depth ? call.depth - next_depth : 0;
    if (!buffer_reserve(out, ((size_t)call.range_count + 4) * 2 * MAX_U32_LEB_SIZE + closed))
        return;
    uint8_t *at = store_uleb(out->data + out->size, call.range_count);
    for (size_t i = 0; i < call.range_count; i++)
        at = store_uleb(store_uleb(at, ranges[i].offset - base), ranges[i].size);
    *at++ = next_depth > call.depth;
    if (numbering->string_offset_size == sizeof(uint32_t))
        store_uint(at, sizeof(uint32_t), out->big_endian, numbering->name_offsets[call.name]);
    else
        store_uint(at, sizeof(uint64_t), out->big_endian, numbering->name_offsets[call.name]);
    at = store_uleb(at + numbering->string_offset_size, numbering->file_indexes[call.call_file]);
    at = store_uleb(at, call.call_line);
    for (size_t i = 0; i < closed; i++)
        *at++ = 0;
    out->size = (size_t)(at - out->data);
}

static void write_inlines(struct record_writer *writer, const struct gsym_numbering *numbering,
                          const struct gsym_function *function)
{
    if (!vector_resize(&writer->bases, (size_t)function->inline_count + 1)) {
        writer->out.failed = true;
        return;
    }
    uint32_t *bases = writer->bases.items;
    const struct gsym_inline root = {.name = function->name, .range_count = 1};
    write_call(&writer->out, numbering, root,
               &(struct gsym_range){0, gsym_function_reach(function)}, 0, 1);
    bases[0] = 0;
    const struct gsym_range *ranges = function->ranges;
    for (const struct gsym_inline *call = function->inlines, *end = call + function->inline_count;
         call < end; call++) {
        bases[call->depth] = ranges->offset;
        write_call(&writer->out, numbering, *call, ranges, bases[call->depth - 1],
                   call + 1 < end ? call[1].depth : 0);
        ranges += call->range_count;
    }
}

static void write_call_sites(struct buffer *out, const struct gsym_numbering *numbering,
                             const struct gsym_extras *extras)
{
    buffer_uint(out, sizeof(uint32_t), extras->site_count);
    for (const struct gsym_call_site *site = extras->sites;
         site < extras->sites + extras->site_count; site++) {
        buffer_uint(out, sizeof(uint64_t), site->return_offset);
        buffer_uint(out, sizeof(uint8_t), site->flags);
        buffer_uint(out, sizeof(uint32_t), site->callee_count);
        for (size_t i = 0; i < site->callee_count; i++)
            buffer_uint(out, numbering->string_offset_size,
                        numbering->name_offsets[site->callees[i]]);
    }
}

void write_record(struct record_writer *writer, const struct gsym_numbering *numbering,
                  const struct gsym_function *function)
{
    struct buffer *out = &writer->out;
    const struct gsym_extras extras = gsym_function_extras(function);
    buffer_uint(out, sizeof(uint32_t), function->size);
    buffer_uint(out, numbering->string_offset_size, numbering->name_offsets[function->name]);
    if (function->row_count) {
        const size_t start = begin_item(out, GSYM_ITEM_LINES);
        write_lines(out, numbering, function);
        end_length(writer, start);
    }
    if (function->inline_count) {
        const size_t start = begin_item(out, GSYM_ITEM_INLINES);
        write_inlines(writer, numbering, function);
        end_length(writer, start);
    }
    if (extras.merged_count) {
        const size_t start = begin_item(out, GSYM_ITEM_MERGED);
        buffer_uint(out, sizeof(uint32_t), extras.merged_count);
        for (size_t i = 0; i < extras.merged_count; i++) {
            const size_t record_start = begin_length(out);
            write_record(writer, numbering, &extras.merged[i]);
            end_length(writer, record_start);
        }
        end_length(writer, start);
    }
    if (extras.site_count) {
        const size_t start = begin_item(out, GSYM_ITEM_CALL_SITES);
        write_call_sites(out, numbering, &extras);
        end_length(writer, start);
    }
    begin_item(out, GSYM_ITEM_END);
}

void record_writer_deinit(struct record_writer *writer)
{
    buffer_deinit(&writer->out);
    vector_deinit(&writer->bases);
}
