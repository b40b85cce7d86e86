/* The sections of a small debug file that have contents, in their order. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

enum part {
    PART_BUILD_ID,
    PART_MARK,
    PART_SYMBOLS,
    PART_SYMBOL_NAMES,
    PART_ARANGES,
    PART_INFO,
    PART_ABBREV,
    PART_LINE,
    PART_LINE_STR,
    PART_RNGLISTS,
    PART_STR, /* its buffer stays empty: the GSYM file's strings serve as they are */
    PART_SECTION_NAMES,
    PART_COUNT
};

/* Offsets have 32 bits, so each writer calls this as it goes. */
static inline bool check_part(const struct buffer *part, struct error *error)
{
    if (part->failed)
        return fail_memory(error);
    return part->size < 2 * GIB ||
           fail(error, ERROR_LIMIT, "a section of its small debug file passes the limit of 2 GiB");
}

/* Fills in four bytes that were left for a number. */
static inline void patch_offset(struct buffer *buffer, size_t at, uint64_t value)
{
    if (!buffer->failed)
        store_uint(buffer->data + at, sizeof(uint32_t), buffer->big_endian, value);
}

/* Leaves room for a length, and gives what end_length needs to fill it in. */
static inline size_t begin_length(struct buffer *buffer)
{
    buffer_uint(buffer, sizeof(uint32_t), 0);
    return buffer->size;
}

static inline void end_length(struct buffer *buffer, size_t start)
{
    patch_offset(buffer, start - sizeof(uint32_t), buffer->size - start);
}
