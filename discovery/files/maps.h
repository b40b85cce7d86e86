/* What a process has mapped, as /proc/<pid>/maps lists it. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/mapping.h"
#include "convert/base/vector.h"
#include "discovery/files/view.h"

#include <sys/types.h>

/* The kernel adds this to the path of a file that has no name any longer. */
#define DELETED_MARK " (deleted)"

/* All zeros is an empty one. */
struct maps {
    VECTOR(struct mapping) mappings; /* by address */
    struct buffer text;
};

/* Replaces what it held. Sets errno on failure. */
bool maps_read(struct maps *maps, pid_t thread);

/* The same for a copy. Lines that are no mapping are passed over, and the order is the file's. */
bool maps_read_file(struct maps *maps, const char *path);
void maps_deinit(struct maps *maps);

/*
 * maps_read, with only the files that are mapped as data: read-only, from their start, and not
 * loaded. The path of a deleted file is what it was.
 */
bool maps_read_data(struct maps *maps, pid_t thread);

/* Whether it is this file, which is open for reading, that is mapped. */
bool mapping_is_of(const struct mapping *mapping, const struct found *file);
