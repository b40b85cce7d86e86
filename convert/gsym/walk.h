/* From an address to its frames by the rules of LLVM's reader, with no memory of earlier ones. */
#pragma once

#include "convert/gsym/reader.h"

/* Strings point into the file. Both parts of the path are empty if there is no line. */
struct gsym_frame {
    const char *name;
    const char *directory;
    const char *basename;
    uint32_t line;
};

enum gsym_lookup_status { GSYM_FOUND, GSYM_MISS, GSYM_DAMAGED };

/* The only function that may hold an address. It does not, if it ends before the offset. */
struct gsym_place {
    uint32_t function; /* NO_INDEX if all start later */
    uint64_t offset;
};

/* Lookups wait mostly for memory, and the waits of this many can overlap. */
enum { GSYM_GROUP_SIZE = 16 };

struct gsym_place gsym_place_of(const struct gsym_reader *reader, uint64_t address);
void gsym_places_of(const struct gsym_reader *reader, const uint64_t addresses[GSYM_GROUP_SIZE],
                    struct gsym_place places[GSYM_GROUP_SIZE]);

/* It is a miss unless the function holds the offset. */
enum gsym_lookup_status gsym_record_at(const struct gsym_reader *reader, struct gsym_place place,
                                       struct gsym_record *record);

/* Stores up to `capacity` frames, innermost first, and sets `count` to how many there are. */
enum gsym_lookup_status gsym_record_frames(const struct gsym_reader *reader,
                                           const struct gsym_record *record, uint64_t offset,
                                           struct gsym_frame *frames, size_t capacity,
                                           size_t *count);

/*
 * Begins to fetch as much as most records and indexes have. Otherwise each of their parts would be
 * fetched only once the one before it had come. The memory need not be there.
 */
static ALWAYS_INLINE void gsym_fetch_early(const void *start)
{
    enum { USUAL_SIZE = 7 * CACHE_LINE_SIZE };
    for (size_t at = 0; at < USUAL_SIZE; at += CACHE_LINE_SIZE)
        __builtin_prefetch((const uint8_t *)start + at);
}

/* A row's file 0 stands for none. False if the file is outside its table. */
static ALWAYS_INLINE bool gsym_frame_set_line(const struct gsym_reader *reader, uint64_t file,
                                              uint32_t line, struct gsym_frame *frame)
{
    frame->line = line;
    if (LIKELY(file))
        return gsym_reader_file(reader, file, &frame->directory, &frame->basename);
    frame->directory = frame->basename = "";
    return true;
}
