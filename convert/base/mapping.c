#include "convert/base/mapping.h"

#include "convert/base/text.h"

#include <sys/sysmacros.h>

#define BLANKS " \t"
enum { DECIMAL = 10, HEXADECIMAL = 16 };

/* Reads a number, and steps over the separator after it. */
static uint64_t take_number(char **at, int base)
{
    const uint64_t value = strtoull(*at, at, base);
    *at += **at != 0;
    return value;
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE   PATH */
bool mapping_parse(struct mapping *mapping, char *line)
{
    *mapping = (struct mapping){.start = take_number(&line, HEXADECIMAL)};
    mapping->end = take_number(&line, HEXADECIMAL);
    line += strspn(line, BLANKS);
    const bool has_rights = strcspn(line, BLANKS) == strlen("rwxp");
    mapping->is_read_only = starts_with(line, "r--");
    mapping->is_writable = has_rights && line[1] == 'w';
    mapping->is_code = has_rights && line[2] == 'x';
    line += strcspn(line, BLANKS);
    mapping->offset = take_number(&line, HEXADECIMAL);
    const uint32_t high = (uint32_t)take_number(&line, HEXADECIMAL);
    const uint32_t low = (uint32_t)take_number(&line, HEXADECIMAL);
    mapping->device = makedev(high, low);
    mapping->inode = take_number(&line, DECIMAL);
    mapping->path = line + strspn(line, BLANKS);
    return has_rights && mapping->start < mapping->end;
}
