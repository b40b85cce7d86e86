/* An address space: which module lay at which run-time addresses. */
#pragma once

#include "convert/base/build_id.h"
#include "convert/base/error.h"
#include "convert/base/vector.h"
#include "fs/symbolize/moved_code.h"

#include <sys/types.h>

/* What a region's `origin` is. */
enum region_kind {
    REGION_FROM_BASE,  /* its start's distance from the module's load address */
    REGION_LINKED,     /* its start's address as linked */
    REGION_OF_FILE,    /* its start's offset in the file */
    REGION_OF_ARCHIVE, /* the same, where the file is an APK with the module in it */
};

struct region {
    uint64_t start, end;
    enum region_kind kind;
    uint64_t origin;
    struct build_id id;
    struct load load; /* zeros, unless it lies in a file that has moved code */
    char *path;       /* the space's own copy; it may be only a name */
};

enum { MAX_REGIONS = 1 << 14 };

/* All zeros is an empty one. */
struct address_space {
    VECTOR(struct region) regions; /* by address */
};

void address_space_deinit(struct address_space *space);

/* The region's own `path` is ignored. False past MAX_REGIONS, or if memory runs out. */
bool address_space_add(struct address_space *space, struct region region, struct text path);

/* The last region to start at or before the address, if it holds it. Valid until the next add. */
const struct region *address_space_find(const struct address_space *space, uint64_t address);

/* From a copy of /proc/PID/maps. */
bool address_space_read_maps(struct address_space *space, const char *path, struct error *error);

/* Its paths lead to the very files that the process has mapped. */
bool address_space_read_process(struct address_space *space, pid_t number, struct error *error);
