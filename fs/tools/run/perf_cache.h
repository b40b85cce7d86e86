/* A private view of perf's build-ID cache: the user's entries, and small debug files beside them.
 */
#pragma once

#include "fs/tools/run/launch.h"

struct perf_cache {
    struct modules *modules;
    const char *own; /* the user's, which is only read */
    char path[PATH_MAX];
};

/* Adds a small file for a binary, unless perf would find a full symbol table for it. */
bool perf_cache_add(const struct perf_cache *cache, const char *path, const struct build_id *id,
                    struct error *error);
