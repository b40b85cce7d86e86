#include "fs/mount/names/maps.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define MAX_MAPS_SIZE (64 * MIB)
#define DELETED " (deleted)"

enum { DECIMAL = 10, HEXADECIMAL = 16 };

void maps_deinit(struct maps *maps)
{
    vector_deinit(&maps->mappings);
    buffer_deinit(&maps->text);
}

/* Reads a number, and steps over the separator after it. */
static uint64_t take_number(char **at, int base)
{
    const uint64_t value = strtoull(*at, at, base);
    *at += **at != 0;
    return value;
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH. True if it could be a file mapped as data.
 */
static bool parse_line(char *line, struct mapping *mapping)
{
    mapping->start = take_number(&line, HEXADECIMAL);
    mapping->size = take_number(&line, HEXADECIMAL) - mapping->start;
    const bool is_read_only = starts_with(line, "r--");
    line = strchrnul(line, ' ');
    const uint64_t offset = take_number(&line, HEXADECIMAL);
    const uint32_t high = (uint32_t)take_number(&line, HEXADECIMAL);
    const uint32_t low = (uint32_t)take_number(&line, HEXADECIMAL);
    mapping->device = makedev(high, low);
    mapping->inode = take_number(&line, DECIMAL);
    line += strspn(line, " ");
    if (ends_with(line, DELETED))
        line[strlen(line) - strlen(DELETED)] = 0;
    mapping->path = line;
    return is_read_only && offset == 0 && line[0] == '/';
}

bool maps_read(struct maps *maps, pid_t thread)
{
    char path[32];
    format_array(path, "/proc/%d/maps", thread);
    if (!read_file(AT_FDCWD, path, MAX_MAPS_SIZE, &maps->text))
        return false;
    for (char *rest = (char *)maps->text.data, *line; (line = strsep(&rest, "\n"));) {
        struct mapping mapping;
        const bool is_data = parse_line(line, &mapping);
        const struct mapping *last = maps->mappings.count ? vector_last(&maps->mappings) : NULL;
        /* The first segment of a loaded library has the others right after it. */
        if (!is_data && last && last->inode == mapping.inode &&
            last->start + last->size == mapping.start)
            maps->mappings.count--;
        if (is_data && !vector_push(&maps->mappings, mapping))
            return false;
    }
    return true;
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
