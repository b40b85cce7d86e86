/* One line of /proc/<pid>/maps, which a minidump has a copy of too. */
#pragma once

#include "convert/base/common.h"

#include <sys/types.h>

struct mapping {
    uint64_t start, end, offset;
    dev_t device;
    uint64_t inode;
    bool is_read_only; /* neither writable nor executable */
    bool is_writable, is_code;
    char *path; /* as the kernel gives it; empty if there is none */
};

/* The path points into the line. False if the line is no mapping. */
bool mapping_parse(struct mapping *mapping, char *line);

static inline bool mapping_is_vdso(const struct mapping *mapping)
{
    return strcmp(mapping->path, "[vdso]") == 0;
}
