#include "convert/gsym/walk.h"

#include "convert/gsym/items.h"

/* Where a function starts, from the base. The search is compiled once for each width. */
static ALWAYS_INLINE uint64_t start_of(const struct gsym_reader *reader, size_t width,
                                       size_t function)
{
    return load_uint(reader->addresses.data + function * width, width, reader->big_endian);
}

static bool ends_before(uint32_t size, uint64_t offset)
{
    return size && offset >= size;
}

/* Of the functions that start where `last` does, the first that holds the offset, or else that. */
static size_t choose_among_equals(const struct gsym_reader *reader, size_t last, uint64_t offset)
{
    const uint64_t start = gsym_reader_start(reader, last);
    size_t first = last;
    for (size_t step = last; step > 0; step /= 2)
        while (first >= step && gsym_reader_start(reader, first - step) == start)
            first -= step;
    for (; first < last; first++) {
        struct cursor record = gsym_reader_record(reader, first);
        if (!ends_before(cursor_u32(&record), offset))
            break;
    }
    return first;
}

/* A binary search with no branch to mispredict, for several addresses in step. */
static ALWAYS_INLINE void search_table(const struct gsym_reader *reader, size_t width,
                                       const uint64_t *addresses, size_t count,
                                       struct gsym_place *places)
{
    size_t found[GSYM_GROUP_SIZE] = {0};
    for (size_t left = reader->function_count; left > 1; left -= left / 2)
        for (size_t i = 0; i < count; i++)
            found[i] += start_of(reader, width, found[i] + left / 2) <= addresses[i] - reader->base
                            ? left / 2
                            : 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t start = start_of(reader, width, found[i]);
        const uint64_t offset = addresses[i] - reader->base - start;
        if (addresses[i] < reader->base || addresses[i] - reader->base < start)
            found[i] = NO_INDEX;
        else if (found[i] && start_of(reader, width, found[i] - 1) == start)
            found[i] = choose_among_equals(reader, found[i], offset);
        places[i] = (struct gsym_place){(uint32_t)found[i], offset};
    }
}

static ALWAYS_INLINE void search(const struct gsym_reader *reader, const uint64_t *addresses,
                                 size_t count, struct gsym_place *places)
{
    switch (reader->address_width) {
    case sizeof(uint8_t):
        search_table(reader, sizeof(uint8_t), addresses, count, places);
        break;
    case sizeof(uint16_t):
        search_table(reader, sizeof(uint16_t), addresses, count, places);
        break;
    case sizeof(uint32_t):
        search_table(reader, sizeof(uint32_t), addresses, count, places);
        break;
    default:
        search_table(reader, sizeof(uint64_t), addresses, count, places);
    }
}

struct gsym_place gsym_place_of(const struct gsym_reader *reader, uint64_t address)
{
    struct gsym_place place;
    search(reader, &address, 1, &place);
    return place;
}

void gsym_places_of(const struct gsym_reader *reader, const uint64_t addresses[GSYM_GROUP_SIZE],
                    struct gsym_place places[GSYM_GROUP_SIZE])
{
    search(reader, addresses, GSYM_GROUP_SIZE, places);
}

enum gsym_lookup_status gsym_record_at(const struct gsym_reader *reader, struct gsym_place place,
                                       struct gsym_record *record)
{
    if (place.function == NO_INDEX)
        return GSYM_MISS;
    struct cursor cursor = gsym_reader_record(reader, place.function);
    gsym_fetch_early(cursor.at);
    if (!gsym_record_read(reader, &cursor, record))
        return GSYM_DAMAGED;
    return ends_before(record->size, place.offset) ? GSYM_MISS : GSYM_FOUND;
}

static bool find_row(const struct gsym_reader *reader, struct cursor item, uint64_t offset,
                     struct gsym_frame *frame)
{
    struct gsym_lines lines = gsym_lines_begin(item);
    uint64_t file = 0;
    uint32_t line = 0;
    while (gsym_lines_next(&lines) && lines.offset <= offset) {
        file = lines.file;
        line = lines.line;
    }
    return !lines.cursor.failed && gsym_frame_set_line(reader, file, line, frame);
}

/* Frames are found outermost first, and the last of them matter most, so they go round the room. */
struct ring {
    struct gsym_frame *frames;
    size_t capacity, next, count;
};

static void ring_add(struct ring *ring, struct gsym_frame frame)
{
    if (ring->next == ring->capacity)
        ring->next = 0;
    if (ring->capacity)
        ring->frames[ring->next++] = frame;
    ring->count++;
}

static void reverse(struct gsym_frame *frames, size_t first, size_t end)
{
    for (; first + 1 < end; first++, end--) {
        const struct gsym_frame frame = frames[first];
        frames[first] = frames[end - 1];
        frames[end - 1] = frame;
    }
}

static void ring_put_latest_first(struct ring *ring)
{
    reverse(ring->frames, 0, ring->next);
    reverse(ring->frames, ring->next, MIN(ring->count, ring->capacity));
}

/* Passes a node's ranges, which count from `base`, and gives the start of the first. */
static ALWAYS_INLINE bool ranges_hold(struct cursor *tree, uint64_t count, uint64_t base,
                                      uint64_t offset, uint64_t *first)
{
    bool holds = false;
    for (uint64_t i = 0; i < count && !tree->failed; i++) {
        const uint64_t start = base + cursor_uleb(tree);
        const uint64_t size = cursor_uleb(tree);
        *first = i ? *first : start;
        holds |= (offset >= start) & (offset - start < size);
    }
    return holds;
}

/* Adds a frame for each call that holds the offset, and leaves `name` as the last one's. */
static bool descend(const struct gsym_reader *reader, struct cursor tree, uint64_t offset,
                    const char **name, struct ring *ring)
{
    size_t skipped_lists = 0;
    uint64_t base = 0;
    for (bool is_root = true;; is_root = false) {
        struct gsym_node node = {.range_count = cursor_uleb(&tree)};
        if (node.range_count == 0) {
            if (skipped_lists-- == 0 || tree.failed)
                return !tree.failed;
            continue;
        }
        uint64_t first = 0;
        const bool holds =
            ranges_hold(&tree, node.range_count, base, offset, &first) && !skipped_lists;
        if (!gsym_node_read_rest(reader, &tree, &node))
            return false;
        if (!holds) {
            skipped_lists += node.has_children;
            if (is_root)
                return true;
            continue;
        }
        if (node.call_file) {
            struct gsym_frame caller = {.name = *name};
            *name = gsym_reader_string(reader, node.name);
            if (!*name || !gsym_frame_set_line(reader, node.call_file, node.call_line, &caller))
                return false;
            ring_add(ring, caller);
        }
        if (!node.has_children)
            return true;
        base = first;
    }
}

enum gsym_lookup_status gsym_record_frames(const struct gsym_reader *reader,
                                           const struct gsym_record *record, uint64_t offset,
                                           struct gsym_frame *frames, size_t capacity,
                                           size_t *count)
{
    const struct cursor lines = record->items[GSYM_ITEM_LINES];
    const struct cursor tree = record->items[GSYM_ITEM_INLINES];
    struct gsym_frame innermost = {gsym_reader_string(reader, record->name), "", "", 0};
    struct ring ring = {frames, capacity, 0, 0};
    if (!innermost.name || (lines.at && !find_row(reader, lines, offset, &innermost)) ||
        (lines.at && tree.at && !descend(reader, tree, offset, &innermost.name, &ring)))
        return GSYM_DAMAGED;
    ring_add(&ring, innermost);
    ring_put_latest_first(&ring);
    *count = ring.count;
    return GSYM_FOUND;
}
