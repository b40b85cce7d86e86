/*
 * Packages for `cache add`. A worker unpacks them, and their binaries are filed by ID in one
 * temporary .build-id tree, where each finds its debug file and its dwz file.
 */
#pragma once

#include "fs/resolve/jobs/workers.h"
#include "fs/tools/batch/inputs.h"

/* Set `settings` for packages_take, or `tree` for packages_file. Zero the rest. */
struct packages {
    const struct service_settings *settings;
    char tree[PATH_MAX];
    pid_t cleaner; /* removes the tree once `tether` closes, however this process ends */
    int tether;
    input_list found; /* each file in the tree that has code */
    size_t without_id;
};

/*
 * If the operand is a package, unpacks it and returns true. Failures are added to `inputs`. Call it
 * before any thread exists.
 */
bool packages_take(struct packages *packages, const char *operand, input_list *inputs);

/* For a server: files what its own worker has unpacked of a package. */
bool packages_file(struct packages *packages, const struct work *work, const char *package,
                   input_list *inputs, struct error *error);

/* Adds an item for each ID of the packages. */
void packages_list(struct packages *packages, input_list *inputs);

void packages_deinit(struct packages *packages);
