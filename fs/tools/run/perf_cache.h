/* A private view of perf's build-ID cache: the user's entries, and gsymfs's files among them. */
#pragma once

#include "fs/tools/run/launch.h"

struct perf_cache {
    struct modules *modules;
    const char *own; /* the user's, which is only read */
    char path[PATH_MAX];
};

/* Adds what perf lacks to name a binary's functions and to ask addr2line for its lines. */
bool perf_cache_add(const struct perf_cache *cache, const char *path, const struct build_id *id,
                    struct error *error);
