#include "convert/small/namesakes.h"

#include "convert/gsym/walk.h"

/* The line of the outermost frame at the first byte. A damaged record comes last. */
static uint32_t opening_line(const struct gsym_reader *reader, const struct gsym_record *record)
{
    enum { MAX_FRAMES = 64 };
    struct gsym_frame frames[MAX_FRAMES];
    size_t count = 0;
    const bool is_read =
        gsym_record_frames(reader, record, 0, frames, MAX_FRAMES, &count) == GSYM_FOUND;
    return is_read && count <= MAX_FRAMES && frames[count - 1].line ? frames[count - 1].line
                                                                    : UINT32_MAX;
}

static bool read_record(const struct gsym_reader *reader, size_t index, struct gsym_record *record)
{
    struct cursor cursor = gsym_reader_record(reader, index);
    return gsym_record_read(reader, &cursor, record) && record->items[GSYM_ITEM_LINES].at;
}

/*
 * The lowest is the likeliest. Compilers align an entry and not a cold part. An entry also begins
 * earlier in the source, and is mostly the larger.
 */
static uint64_t rank_of(const struct gsym_reader *reader, size_t index)
{
    enum { ENTRY_ALIGNMENT = 16 };
    struct gsym_record record;
    read_record(reader, index, &record);
    const bool is_unaligned = gsym_reader_start(reader, index) % ENTRY_ALIGNMENT != 0;
    const uint64_t line = MIN(opening_line(reader, &record), (uint32_t)INT32_MAX);
    return (uint64_t)is_unaligned << 63 | line << 32 | (UINT32_MAX - record.size);
}

bool find_entries_of_namesakes(const struct gsym_reader *reader, struct table *entries)
{
    CLEANUP(table_deinit) struct table firsts = {0};
    CLEANUP(table_deinit) struct table best_ranks = {0};
    for (size_t index = 0; index < reader->function_count; index++) {
        struct gsym_record record;
        if (!read_record(reader, index, &record))
            continue;
        const uint64_t held = table_get(entries, record.name) ?: table_get(&firsts, record.name);
        if (!held) {
            if (!table_set(&firsts, record.name, index + 1))
                return false;
            continue;
        }
        const uint64_t best = table_get(&best_ranks, record.name) ?: rank_of(reader, held - 1);
        const uint64_t rank = rank_of(reader, index);
        if (!table_set(&best_ranks, record.name, MIN(rank, best)) ||
            !table_set(entries, record.name, rank < best ? index + 1 : held))
            return false;
    }
    return true;
}
