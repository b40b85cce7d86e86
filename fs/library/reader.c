#include "fs/library/private.h"
#include "fs/local/gsym_file.h"

_Static_assert(sizeof(struct gsymfs_frame) == sizeof(struct gsym_frame) &&
                   offsetof(struct gsymfs_frame, line) == offsetof(struct gsym_frame, line),
               "the public frame is the reader's");

struct gsymfs_reader {
    struct gsym_file file;
};

static struct gsymfs_reader *open_reader(const char *path, struct span bytes,
                                         struct gsymfs_error *out)
{
    struct gsymfs_reader *reader = calloc(1, sizeof *reader);
    struct error error;
    if (!reader)
        fail_memory(&error);
    else if (path ? gsym_file_open(&reader->file, path, &error)
                  : gsym_reader_init(&reader->file.reader, bytes, &error))
        return reader;
    gsymfs_reader_close(reader);
    export_error(out, &error);
    return NULL;
}

struct gsymfs_reader *gsymfs_reader_open(const char *path, struct gsymfs_error *error)
{
    return path || refuse(error, EINVAL, "the path is NULL")
               ? open_reader(path, (struct span){0}, error)
               : NULL;
}

struct gsymfs_reader *gsymfs_reader_open_memory(const void *data, size_t size,
                                                struct gsymfs_error *error)
{
    return open_reader(NULL, (struct span){data, size}, error);
}

void gsymfs_reader_close(struct gsymfs_reader *reader)
{
    if (reader)
        gsym_file_close(&reader->file);
    free(reader);
}

ptrdiff_t gsymfs_lookup(const struct gsymfs_reader *reader, uint64_t address,
                        struct gsymfs_frame *frames, size_t capacity)
{
    size_t count = 0;
    const enum gsym_lookup_status status =
        gsym_lookup(&reader->file.reader, address, (struct gsym_frame *)frames, capacity, &count);
    return status == GSYM_FOUND ? (ptrdiff_t)count : status == GSYM_MISS ? 0 : -1;
}
