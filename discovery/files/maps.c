#include "discovery/files/maps.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_MAPS_SIZE (256 * MIB)

void maps_deinit(struct maps *maps)
{
    vector_deinit(&maps->mappings);
    buffer_deinit(&maps->text);
}

bool maps_read_file(struct maps *maps, const char *path)
{
    maps->text.size = maps->mappings.count = 0;
    if (!read_file(AT_FDCWD, path, MAX_MAPS_SIZE, &maps->text))
        return false;
    char *rest = (char *)maps->text.data;
    if (starts_with(rest, BYTE_ORDER_MARK))
        rest += strlen(BYTE_ORDER_MARK);
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping;
        if (mapping_parse(&mapping, line) && !vector_push(&maps->mappings, mapping))
            return false;
    }
    return true;
}

bool maps_read(struct maps *maps, pid_t thread)
{
    char path[32];
    format_array(path, "/proc/%d/maps", thread);
    return maps_read_file(maps, path);
}

bool maps_read_data(struct maps *maps, pid_t thread)
{
    const bool is_read = maps_read(maps, thread);
    size_t count = 0;
    VECTOR_EACH (mapping, &maps->mappings) {
        const bool is_data =
            mapping->is_read_only && mapping->offset == 0 && mapping->path[0] == '/';
        const struct mapping *last = count ? &maps->mappings.items[count - 1] : NULL;
        /* The first segment of a loaded library has the others right after it. */
        if (!is_data && last && last->inode == mapping->inode && last->end == mapping->start)
            count--;
        if (ends_with(mapping->path, DELETED_MARK))
            mapping->path[strlen(mapping->path) - strlen(DELETED_MARK)] = 0;
        if (is_data)
            maps->mappings.items[count++] = *mapping;
    }
    maps->mappings.count = count;
    return is_read;
}

/* On btrfs and overlayfs, a mapping shows another device or inode than stat does. */
static bool looks_the_same_when_mapped(const struct mapping *mapping, const struct found *file)
{
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (page == MAP_FAILED)
        return false;
    CLEANUP(maps_deinit) struct maps own = {0};
    bool is_same = false;
    maps_read(&own, getpid());
    VECTOR_EACH (other, &own.mappings)
        is_same |= other->start == (uintptr_t)page && other->device == mapping->device &&
                   other->inode == mapping->inode;
    munmap(page, 1);
    return is_same;
}

bool mapping_is_of(const struct mapping *mapping, const struct found *file)
{
    return (mapping->device == file->status.st_dev && mapping->inode == file->status.st_ino) ||
           looks_the_same_when_mapped(mapping, file);
}
