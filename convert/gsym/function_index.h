/*
 * One function's record, laid out so that a lookup decodes and searches nothing. The code is cut
 * into steps, once where the row changes and once where the innermost call may. A bit marks the
 * byte at which each step begins, so to count the bits up to an offset gives the number of its
 * step.
 */
#pragma once

#include "convert/gsym/walk.h"

enum { BLOCK_BYTES = 64 };

/* The marks for that many bytes of code. */
struct index_block {
    uint64_t row_marks, call_marks;
    uint32_t rows_before, calls_before;
};

struct index_row {
    uint32_t file, line;
};

/* The function itself has no file. */
struct index_call {
    uint32_t name, file, line;
    uint32_t caller;
};

/* The three arrays follow the blocks, at these distances from the start. Step 0 precedes all marks.
 */
struct function_index {
    uint32_t name, code_size;
    uint32_t rows, calls, innermost_calls; /* the first and the last have an item for each step */
    struct index_block blocks[];
};

/*
 * Makes the index at the start of `room` bytes, of which it also uses the last for a while. Returns
 * its size, a multiple of 8. That is 0 if it does not fit, or if the record is better walked: it
 * has no lines, is damaged, or is unlike any that compilers give rise to.
 */
size_t function_index_make(struct function_index *index, size_t room,
                           const struct gsym_reader *reader, const struct gsym_record *record);

/* The rest is for offsets below `code_size`. */

static ALWAYS_INLINE uint32_t count_marks_up_to(uint64_t marks, uint64_t offset)
{
    return (uint32_t)__builtin_popcountll(marks << (BLOCK_BYTES - 1 - offset % BLOCK_BYTES));
}

static ALWAYS_INLINE const struct index_row *index_row_at(const struct function_index *index,
                                                          uint64_t offset)
{
    const struct index_block *block = &index->blocks[offset / BLOCK_BYTES];
    const struct index_row *rows = (const void *)((const uint8_t *)index + index->rows);
    return rows + block->rows_before + count_marks_up_to(block->row_marks, offset);
}

static ALWAYS_INLINE const uint32_t *index_innermost_call_at(const struct function_index *index,
                                                             uint64_t offset)
{
    const struct index_block *block = &index->blocks[offset / BLOCK_BYTES];
    const uint32_t *numbers = (const void *)((const uint8_t *)index + index->innermost_calls);
    return numbers + block->calls_before + count_marks_up_to(block->call_marks, offset);
}

static ALWAYS_INLINE const struct index_call *index_calls(const struct function_index *index)
{
    return (const void *)((const uint8_t *)index + index->calls);
}

/* As gsym_record_frames. */
static ALWAYS_INLINE enum gsym_lookup_status
function_index_frames(const struct function_index *index, const struct gsym_reader *reader,
                      uint64_t offset, struct gsym_frame *frames, size_t capacity, size_t *count)
{
    const struct index_call *calls = index_calls(index);
    const struct index_call *call = &calls[*index_innermost_call_at(index, offset)];
    struct index_row row = *index_row_at(index, offset);
    for (size_t depth = 0;; depth++) {
        struct gsym_frame frame = {.name = gsym_reader_string(reader, call->name)};
        if (!frame.name || !gsym_frame_set_line(reader, row.file, row.line, &frame))
            return GSYM_DAMAGED;
        if (depth < capacity)
            frames[depth] = frame;
        if (!call->file) {
            *count = depth + 1;
            return GSYM_FOUND;
        }
        row = (struct index_row){call->file, call->line};
        call = &calls[call->caller];
    }
}
