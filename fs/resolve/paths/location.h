/* Where a path in the mount leads for one caller: under --root, or into a process. */
#pragma once

#include "fs/resolve/resolver.h"

#define PROC_FOLDER "/proc"

enum location_kind {
    LOCATION_IN_TREE,   /* `path` is in `view` */
    LOCATION_PROCESSES, /* /proc */
    LOCATION_PROCESS,   /* /proc/<pid> */
    LOCATION_MAPPINGS,  /* /proc/<pid>/map_files */
    LOCATION_PROGRAM,   /* /proc/<pid>/exe or /proc/<pid>/map_files/<range> */
    LOCATION_VDSO,      /* /proc/<pid>/vdso */
    LOCATION_KERNEL,    /* /proc/kallsyms */
};

struct location {
    enum location_kind kind;
    struct view view;
    const char *path;
    int process, root; /* descriptors, or -1 */
    char link[48];     /* for a LOCATION_PROGRAM, its name in the folder of the process */
    char prefix[32];   /* "/proc/<pid>/root", or empty */
};

static inline bool location_is_live(const struct location *location)
{
    return location->kind == LOCATION_VDSO || location->kind == LOCATION_KERNEL;
}

/* Whether the caller, which must be identified, is served paths at all. */
bool may_use_paths(const struct resolver *resolver, const struct caller *caller,
                   struct error *error);

/* The caller and the path must outlive the location. Call location_close even if it fails. */
bool location_open(struct location *location, const struct resolver *resolver,
                   const struct caller *caller, const char *path, struct error *error);
void location_close(struct location *location);

/* Where in its file the mapping of a LOCATION_PROGRAM begins. False if it is no such mapping. */
bool location_mapped_offset(const struct location *location, uint64_t *offset);

/* view_find, for a LOCATION_PROGRAM. The program need no longer have a name. */
bool location_find_program(const struct location *location, struct found *found,
                           struct error *error);
