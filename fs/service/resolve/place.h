/* Where a path in the mount leads for one caller: under --root, or into a process. */
#pragma once

#include "fs/service/service.h"

#define PROC_FOLDER "/proc"

enum place_kind {
    PLACE_IN_TREE,   /* `path` is in `view` */
    PLACE_PROCESSES, /* /proc */
    PLACE_PROCESS,   /* /proc/<pid> */
    PLACE_PROGRAM,   /* /proc/<pid>/exe */
};

struct place {
    enum place_kind kind;
    struct view view;
    const char *path;
    int process, root; /* descriptors, or -1 */
    char prefix[32];
};

/* Whether the caller is served paths at all. */
bool may_use_paths(const struct service *service, struct caller *caller, struct error *error);

/* The caller and the path must outlive the place. Call place_close even if it fails. */
bool place_open(struct place *place, const struct service *service, struct caller *caller,
                const char *path, struct error *error);
void place_close(struct place *place);

/* view_find, for a PLACE_PROGRAM. The program need no longer have a name. */
bool place_find_program(const struct place *place, struct found *found, struct error *error);
