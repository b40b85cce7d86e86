/* Reads the line table and the inline tree of a function's record. */
#pragma once

#include "convert/gsym/reader.h"

enum { GSYM_RECIPROCAL_BITS = 16 };

/* Steps through a line table. Afterwards, `cursor.failed` tells a fault from the end. */
struct gsym_lines {
    struct cursor cursor;
    uint32_t smallest_step, step_count;
    uint32_t reciprocal; /* of that count; exact for dividing an opcode */
    uint64_t offset;
    uint64_t file;
    uint32_t line;
};

static ALWAYS_INLINE struct gsym_lines gsym_lines_begin(struct cursor item)
{
    const int64_t smallest_step = cursor_sleb(&item);
    const int64_t largest_step = cursor_sleb(&item);
    const uint32_t line = (uint32_t)cursor_uleb(&item);
    const uint64_t spread = (uint64_t)largest_step - (uint64_t)smallest_step;
    if (largest_step < smallest_step || spread == UINT64_MAX)
        cursor_fail(&item);
    /* No opcode can tell a larger count from this one. */
    const uint32_t step_count = (uint32_t)MIN(spread, (uint64_t)GSYM_LINE_LAST_SPECIAL) + 1;
    return (struct gsym_lines){.cursor = item,
                               .smallest_step = (uint32_t)smallest_step,
                               .step_count = step_count,
                               .reciprocal = (1U << GSYM_RECIPROCAL_BITS) / step_count + 1,
                               .file = 1,
                               .line = line};
}

static ALWAYS_INLINE bool gsym_lines_next(struct gsym_lines *lines)
{
    struct cursor *cursor = &lines->cursor;
    for (;;) {
        const uint32_t opcode = cursor_u8(cursor);
        if (opcode >= GSYM_LINE_FIRST_SPECIAL) {
            const uint32_t special = opcode - GSYM_LINE_FIRST_SPECIAL;
            const uint32_t advance = special * lines->reciprocal >> GSYM_RECIPROCAL_BITS;
            lines->line += lines->smallest_step + special - advance * lines->step_count;
            lines->offset += advance;
            return true;
        }
        if (opcode == GSYM_LINE_END)
            return false;
        if (opcode == GSYM_LINE_ADVANCE_ADDRESS) {
            if (__builtin_add_overflow(lines->offset, cursor_uleb(cursor), &lines->offset))
                cursor_fail(cursor);
            return !cursor->failed;
        }
        if (opcode == GSYM_LINE_SET_FILE)
            lines->file = cursor_uleb(cursor);
        else
            lines->line += (uint32_t)cursor_sleb(cursor);
    }
}

/* A node of an inline tree. */
struct gsym_node {
    uint64_t range_count; /* 0 ends a list of children, and nothing else is set */
    struct cursor ranges; /* pairs of ULEBs: an offset from the parent's first range, and a size */
    bool has_children;
    uint64_t name;
    uint64_t call_file;
    uint32_t call_line;
};

/* For those who read a node's ranges as they pass them: all that follows those. */
static ALWAYS_INLINE bool gsym_node_read_rest(const struct gsym_reader *reader,
                                              struct cursor *cursor, struct gsym_node *node)
{
    node->has_children = cursor_u8(cursor) != 0;
    node->name = reader->word == sizeof(uint32_t) ? cursor_u32(cursor) : cursor_u64(cursor);
    node->call_file = cursor_uleb(cursor);
    node->call_line = (uint32_t)cursor_uleb(cursor);
    return !cursor->failed;
}

static inline bool gsym_node_read(const struct gsym_reader *reader, struct cursor *cursor,
                                  struct gsym_node *node)
{
    *node = (struct gsym_node){.range_count = cursor_uleb(cursor)};
    if (node->range_count == 0)
        return !cursor->failed;
    node->ranges = *cursor;
    for (uint64_t i = 0; i < node->range_count && !cursor->failed; i++) {
        cursor_uleb(cursor);
        cursor_uleb(cursor);
    }
    return gsym_node_read_rest(reader, cursor, node);
}
