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
    struct span addresses, offsets, files, records;
    struct span strings; /* up to its last NUL, so every string in it ends */
};

/* Checks the header and that every table lies inside `bytes`, which must outlive the reader. */
bool gsym_reader_init(struct gsym_reader *reader, struct span bytes, struct error *error);

/* The tables were checked when the reader began, so an entry needs only an index in range. */
static ALWAYS_INLINE uint64_t gsym_reader_entry(const struct gsym_reader *reader, struct span table,
                                                uint64_t index)
{
    return reader->word == sizeof(uint32_t) ? load_uint(table.data + index * sizeof(uint32_t),
                                                        sizeof(uint32_t), reader->big_endian)
                                            : load_uint(table.data + index * sizeof(uint64_t),
                                                        sizeof(uint64_t), reader->big_endian);
}

/* `index` must be below the count of functions. */
uint64_t gsym_reader_start(const struct gsym_reader *reader, size_t index);

static inline struct cursor gsym_reader_record(const struct gsym_reader *reader, size_t index)
{
    return cursor_at(reader->records, gsym_reader_entry(reader, reader->offsets, index),
                     reader->big_endian);
}

/* NULL if it is outside the table. */
static ALWAYS_INLINE const char *gsym_reader_string(const struct gsym_reader *reader,
                                                    uint64_t offset)
{
    return offset < reader->strings.size ? (const char *)reader->strings.data + offset : NULL;
}

/* False if the index or one of its strings is outside its table. */
static ALWAYS_INLINE bool gsym_reader_file(const struct gsym_reader *reader, uint64_t index,
                                           const char **directory, const char **basename)
{
    if (index >= reader->file_count)
        return false;
    *directory = gsym_reader_string(reader, gsym_reader_entry(reader, reader->files, 2 * index));
    *basename = gsym_reader_string(reader, gsym_reader_entry(reader, reader->files, 2 * index + 1));
    return *directory && *basename;
}

struct gsym_record {
    uint32_t size;
    uint64_t name;
    uint32_t unknown_item;                /* the type of one, or 0 */
    struct cursor items[GSYM_ITEM_COUNT]; /* `at` is NULL for those it lacks */
};

bool gsym_record_read(const struct gsym_reader *reader, struct cursor *cursor,
                      struct gsym_record *record);
