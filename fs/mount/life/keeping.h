/* Making a mount, and becoming its keeper. */
#pragma once

#include "fs/resolve/common/settings.h"

struct mount_plan {
    const struct service_settings *settings; /* with settled paths, unless there is a socket */
    struct span flags; /* that would give those settings again, each ended by NUL */
    const char *mountpoint;
    const char *socket; /* where servers attach; NULL if the keeper starts them */
    bool makes_mountpoint, stays_in_foreground;
};

/* For a canonical mountpoint. Gives a recipe, as fs/mount/keeper/setup.h describes it, or -1. */
int make_recipe(const struct mount_plan *plan, const char *mountpoint, struct error *error);

/* Returns only if it fails. */
void become_keeper(const struct mount_plan *plan, struct error *error);
