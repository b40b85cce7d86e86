#include "convert/object/source.h"

#include "convert/base/system.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define MAX_HEADER_SIZE (64 * MIB)

struct source source_with_ends(int descriptor, uint64_t size, struct source_ends *ends)
{
    ends->file_size = size;
    memset(ends->is_read, 0, sizeof ends->is_read);
    return (struct source){.ends = ends, .descriptor = descriptor, .size = size};
}

bool source_map(struct source *source, int descriptor, struct error *error)
{
    struct stat status;
    *source = source_of_memory((struct span){0});
    if (fstat(descriptor, &status) != 0)
        return fail_errno(error, "cannot read");
    if (!S_ISREG(status.st_mode))
        return fail(error, ERROR_NOT_FOUND, "not a regular file");
    if (status.st_size == 0)
        return true;
    const void *memory = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (memory == MAP_FAILED)
        return fail_errno(error, "cannot map");
    *source =
        (struct source){.memory = memory, .size = (uint64_t)status.st_size, .is_mapping = true};
    return true;
}

void source_unmap(struct source *source)
{
    if (source->is_mapping)
        munmap((void *)source->memory, source->size);
    *source = (struct source){0};
}

struct source source_part(const struct source *source, uint64_t offset, uint64_t size)
{
    struct source part = *source;
    if (part.memory)
        part.memory += offset;
    part.origin += offset;
    part.size = size;
    return part;
}

/* NULL unless the bytes lie wholly in one end, and it can be read. */
static const uint8_t *find_in_ends(const struct source *source, uint64_t offset, uint64_t size)
{
    struct source_ends *ends = source->ends;
    const uint64_t position = source->origin + offset;
    const size_t end_size = MIN(ends->file_size, (uint64_t)SOURCE_END_SIZE);
    const uint64_t starts[] = {0, ends->file_size - end_size};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (position < starts[i] || !fits_within(position - starts[i], size, end_size))
            continue;
        if (!ends->is_read[i])
            ends->is_read[i] = read_all_at(source->descriptor, ends->bytes[i], end_size, starts[i]);
        return ends->is_read[i] ? ends->bytes[i] + (position - starts[i]) : NULL;
    }
    return NULL;
}

bool source_view(const struct source *source, uint64_t offset, uint64_t size, const char *what,
                 struct buffer *storage, struct span *out, struct error *error)
{
    if (!fits_within(offset, size, source->size))
        return fail(error, ERROR_DAMAGED,
                    "truncated or damaged: %s (%" PRIu64 " bytes at offset %" PRIu64
                    ") is outside the file's %" PRIu64 " bytes",
                    what, size, offset, source->size);
    if (source->memory) {
        *out = (struct span){source->memory + offset, size};
        return true;
    }
    const uint8_t *copy = source->ends ? find_in_ends(source, offset, size) : NULL;
    if (copy) {
        *out = (struct span){copy, size};
        return true;
    }
    if (size > MAX_HEADER_SIZE)
        return fail(error, ERROR_LIMIT, "%s is larger than the limit of %" PRIu64 " MiB", what,
                    MAX_HEADER_SIZE / MIB);
    storage->size = 0;
    if (!buffer_reserve(storage, size + 1))
        return fail_memory(error);
    if (!read_all_at(source->descriptor, storage->data, size, source->origin + offset))
        return fail_errno(error, "cannot read %s", what);
    *out = (struct span){storage->data, size};
    return true;
}
