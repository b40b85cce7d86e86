/* From an address to its frames, by the rules of LLVM's reader. */
#include "convert/gsym/reader.h"

/* How many functions start at or below `address`. */
static size_t count_starts_up_to(const struct gsym_reader *reader, uint64_t address)
{
    size_t low = 0;
    size_t high = reader->function_count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (gsym_reader_start(reader, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

enum gsym_lookup_status gsym_find_record(const struct gsym_reader *reader, uint64_t address,
                                         struct gsym_record *record, uint64_t *offset)
{
    const size_t end = count_starts_up_to(reader, address);
    if (end == 0)
        return GSYM_MISS;
    const uint64_t start = gsym_reader_start(reader, end - 1);
    *offset = address - start;
    for (size_t index = start ? count_starts_up_to(reader, start - 1) : 0; index < end; index++) {
        struct cursor cursor = gsym_reader_record(reader, index);
        if (!gsym_record_read(reader, &cursor, record))
            return GSYM_DAMAGED;
        if (record->size == 0 || *offset < record->size)
            return GSYM_FOUND;
    }
    return GSYM_MISS;
}

static bool find_row(const struct gsym_reader *reader, struct cursor item, uint64_t offset,
                     struct gsym_frame *frame)
{
    struct gsym_lines lines = gsym_lines_begin(item);
    uint64_t file = 0;
    while (gsym_lines_next(&lines) && lines.offset <= offset) {
        file = lines.file;
        frame->line = lines.line;
    }
    return !lines.cursor.failed &&
           (file == 0 || gsym_reader_file(reader, file, &frame->directory, &frame->basename));
}

/* Follows the chain of nodes that hold one offset, from the root inwards. */
struct descent {
    const struct gsym_reader *reader;
    struct cursor cursor;
    uint64_t offset; /* from the first range of the last node found */
    bool at_root;
    bool ended;
};

static bool node_holds(const struct gsym_node *node, uint64_t *offset)
{
    struct cursor ranges = node->ranges;
    struct cursor first = node->ranges;
    for (uint64_t i = 0; i < node->range_count; i++) {
        const uint64_t start = cursor_uleb(&ranges);
        const uint64_t size = cursor_uleb(&ranges);
        if (*offset >= start && *offset - start < size) {
            *offset -= cursor_uleb(&first);
            return true;
        }
    }
    return false;
}

/* The next call on the chain that has a place; the root has none. */
static bool descend(struct descent *descent, struct gsym_node *node)
{
    size_t skipped_lists = 0;
    while (!descent->ended && gsym_node_read(descent->reader, &descent->cursor, node)) {
        const bool is_root = descent->at_root;
        descent->at_root = false;
        if (node->range_count == 0) {
            descent->ended = skipped_lists-- == 0;
        } else if (skipped_lists || !node_holds(node, &descent->offset)) {
            skipped_lists += node->has_children;
            descent->ended = is_root;
        } else {
            descent->ended = !node->has_children;
            if (node->call_file)
                return true;
        }
    }
    return false;
}

enum gsym_lookup_status gsym_lookup(const struct gsym_reader *reader, uint64_t address,
                                    struct gsym_frame *frames, size_t capacity, size_t *count)
{
    struct gsym_record record;
    uint64_t offset;
    *count = 0;
    const enum gsym_lookup_status status = gsym_find_record(reader, address, &record, &offset);
    if (status != GSYM_FOUND)
        return status;
    return gsym_record_frames(reader, &record, offset, frames, capacity, count);
}

enum gsym_lookup_status gsym_record_frames(const struct gsym_reader *reader,
                                           const struct gsym_record *record, uint64_t offset,
                                           struct gsym_frame *frames, size_t capacity,
                                           size_t *count)
{
    const struct cursor *items = record->items;
    struct gsym_frame innermost = {span_string(reader->strings, record->name).data, "", "", 0};
    if (!innermost.name || (items[GSYM_ITEM_LINES].at &&
                            !find_row(reader, items[GSYM_ITEM_LINES], offset, &innermost)))
        return GSYM_DAMAGED;

    /* The first descent only counts, so that the second knows where each frame belongs. */
    const struct descent start = {reader, items[GSYM_ITEM_INLINES], offset, true,
                                  !items[GSYM_ITEM_LINES].at || !items[GSYM_ITEM_INLINES].at};
    struct descent descent = start;
    struct gsym_node node;
    size_t depth = 0;
    while (descend(&descent, &node))
        depth++;
    if (descent.cursor.failed)
        return GSYM_DAMAGED;
    descent = start;
    for (size_t place = depth; place && descend(&descent, &node); place--) {
        struct gsym_frame caller = {.name = innermost.name, .line = node.call_line};
        innermost.name = span_string(reader->strings, node.name).data;
        if (!innermost.name ||
            !gsym_reader_file(reader, node.call_file, &caller.directory, &caller.basename))
            return GSYM_DAMAGED;
        if (place < capacity)
            frames[place] = caller;
    }
    if (capacity)
        frames[0] = innermost;
    *count = depth + 1;
    return GSYM_FOUND;
}
