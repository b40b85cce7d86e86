/* Reads GSYM version 1 or 2, in either byte order, from untrusted bytes. Nothing here allocates. */
#pragma once

#include "convert/base/build_id.h"
#include "convert/base/cursor.h"
#include "convert/base/error.h"
#include "convert/gsym/format.h"

struct gsym_reader {
    uint32_t version;
    bool big_endian;
    struct build_id id;
    size_t address_width;
    size_t word; /* the size of record and string offsets */
    uint64_t base;
    uint32_t function_count;
    uint32_t file_count;
    struct span addresses, offsets, files, strings, records;
};

/* Checks the header and that every table lies inside `bytes`, which must outlive the reader. */
bool gsym_reader_init(struct gsym_reader *reader, struct span bytes, struct error *error);

/* `index` must be below the count of functions. */
uint64_t gsym_reader_start(const struct gsym_reader *reader, size_t index);
struct cursor gsym_reader_record(const struct gsym_reader *reader, size_t index);

/* False if the index or one of its strings is outside its table. */
bool gsym_reader_file(const struct gsym_reader *reader, uint64_t index, const char **directory,
                      const char **basename);

struct gsym_record {
    uint32_t size;
    uint64_t name;
    uint32_t unknown_item;                /* the type of one, or 0 */
    struct cursor items[GSYM_ITEM_COUNT]; /* `at` is NULL for those it lacks */
};

bool gsym_record_read(const struct gsym_reader *reader, struct cursor *cursor,
                      struct gsym_record *record);

/* Steps through a line table. Afterwards, `cursor.failed` tells a fault from the end. */
struct gsym_lines {
    struct cursor cursor;
    int64_t smallest_step;
    uint64_t step_count;
    uint64_t offset;
    uint64_t file;
    uint32_t line;
};

struct gsym_lines gsym_lines_begin(struct cursor item);
bool gsym_lines_next(struct gsym_lines *lines);

/* A node of an inline tree. */
struct gsym_node {
    uint64_t range_count; /* 0 ends a list of children, and nothing else is set */
    struct cursor ranges; /* pairs of ULEBs: an offset from the parent's first range, and a size */
    bool has_children;
    uint64_t name;
    uint64_t call_file;
    uint32_t call_line;
};

bool gsym_node_read(const struct gsym_reader *reader, struct cursor *cursor,
                    struct gsym_node *node);

/* Strings point into the file. Both parts of the path are empty if there is no line. */
struct gsym_frame {
    const char *name;
    const char *directory;
    const char *basename;
    uint32_t line;
};

enum gsym_lookup_status { GSYM_FOUND, GSYM_MISS, GSYM_DAMAGED };

/* Stores up to `capacity` frames, innermost first, and sets `count` to how many there are. */
enum gsym_lookup_status gsym_lookup(const struct gsym_reader *reader, uint64_t address,
                                    struct gsym_frame *frames, size_t capacity, size_t *count);

/* The same in two steps. The first gives the function's record, and the offset in it. */
enum gsym_lookup_status gsym_find_record(const struct gsym_reader *reader, uint64_t address,
                                         struct gsym_record *record, uint64_t *offset);
enum gsym_lookup_status gsym_record_frames(const struct gsym_reader *reader,
                                           const struct gsym_record *record, uint64_t offset,
                                           struct gsym_frame *frames, size_t capacity,
                                           size_t *count);
