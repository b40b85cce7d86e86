#include "discovery/files/gsym_file.h"

#include "convert/base/system.h"
#include "discovery/files/identity.h"
#include "discovery/files/mounts.h"

#include <fcntl.h>
#include <sys/stat.h>

bool has_gsym_magic(int descriptor)
{
    uint32_t magic = 0;
    return read_all_at(descriptor, &magic, sizeof magic, 0) &&
           (magic == GSYM_MAGIC || magic == __builtin_bswap32(GSYM_MAGIC));
}

static bool copy(struct gsym_file *file, int descriptor, const struct stat *before,
                 struct error *error)
{
    struct stat after;
    const size_t size = (size_t)before->st_size;
    if (!buffer_reserve(&file->copy, size))
        return fail_memory(error);
    if (!read_all_at(descriptor, file->copy.data, size, 0) || fstat(descriptor, &after) != 0)
        return fail_errno(error, "cannot read");
    file->copy.size = size;
    /* A rename over it changes nothing but its links. */
    after.st_ctim = before->st_ctim;
    return status_is_same(before, &after) ||
           fail(error, ERROR_BUSY, "it changed while it was read");
}

/* A mount's files never change. */
bool gsym_file_take(struct gsym_file *file, int descriptor, enum gsym_holding holding,
                    struct error *error)
{
    struct stat status;
    *file = (struct gsym_file){0};
    const bool may_need_copy = holding == GSYM_SAFE_FROM_WRITERS && has_gsym_magic(descriptor);
    if (may_need_copy && fstat(descriptor, &status) != 0)
        return fail_errno(error, "cannot read");
    const bool needs_copy = may_need_copy && !is_gsymfs_device(status.st_dev);
    return (needs_copy ? copy(file, descriptor, &status, error)
                       : source_map(&file->mapping, descriptor, error)) &&
           gsym_reader_init(&file->reader, gsym_file_bytes(file), error);
}

bool gsym_file_open(struct gsym_file *file, const char *path, enum gsym_holding holding,
                    struct error *error)
{
    *file = (struct gsym_file){0};
    CLEANUP(close_descriptor) int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(error, "%s", path);
    return gsym_file_take(file, descriptor, holding, error) || fail_in(error, path);
}

void gsym_file_close(struct gsym_file *file)
{
    source_unmap(&file->mapping);
    buffer_deinit(&file->copy);
}
