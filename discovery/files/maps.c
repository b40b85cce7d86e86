#include "discovery/files/maps.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#define MAX_MAPS_SIZE (256 * MIB)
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

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE   PATH */
static struct mapping parse_line(char *line)
{
    struct mapping mapping = {.start = take_number(&line, HEXADECIMAL)};
    mapping.end = take_number(&line, HEXADECIMAL);
    mapping.is_read_only = starts_with(line, "r--");
    line = strchrnul(line, ' ');
    mapping.offset = take_number(&line, HEXADECIMAL);
    const uint32_t high = (uint32_t)take_number(&line, HEXADECIMAL);
    const uint32_t low = (uint32_t)take_number(&line, HEXADECIMAL);
    mapping.device = makedev(high, low);
    mapping.inode = take_number(&line, DECIMAL);
    mapping.path = line + strspn(line, " ");
    return mapping;
}

bool maps_read(struct maps *maps, pid_t thread)
{
    char path[32];
    format_array(path, "/proc/%d/maps", thread);
    maps->text.size = maps->mappings.count = 0;
    if (!read_file(AT_FDCWD, path, MAX_MAPS_SIZE, &maps->text))
        return false;
    for (char *rest = (char *)maps->text.data, *line; (line = strsep(&rest, "\n")) && line[0];)
        if (!vector_push(&maps->mappings, parse_line(line)))
            return false;
    return true;
}
