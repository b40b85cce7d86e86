/* The files that a process has mapped as data: read-only, from their start, and not loaded. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/vector.h"
#include "discovery/files/view.h"

struct mapping {
    uint64_t start, size;
    dev_t device;
    ino_t inode;
    const char *path; /* as it was, if the file has been deleted since */
};

/* All zeros is an empty one. */
struct maps {
    VECTOR(struct mapping) mappings;
    struct buffer text;
};

bool maps_read(struct maps *maps, pid_t thread);
void maps_deinit(struct maps *maps);

/* Whether it is this file, which is open for reading, that is mapped. */
bool mapping_is_of(const struct mapping *mapping, const struct found *file);
