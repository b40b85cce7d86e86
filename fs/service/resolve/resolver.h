/* All that it takes to get from a name to a result. Any thread may use it. */
#pragma once

#include "cache/cache.h"
#include "discovery/files/spellings.h"
#include "fs/service/common/caller.h"
#include "fs/service/jobs/workers.h"
#include "fs/service/resolve/failures.h"

enum { OPTIONS_SIZE = 64, RESCANNED_SLOTS = 1024 };

struct counters {
    _Atomic uint64_t hits, misses, not_found, conversions, conversion_microseconds;
    _Atomic uint64_t failures[ERROR_KIND_COUNT];
    _Atomic uint64_t fetches, uploads, failed_uploads;
};

/* The uploads to the fleet's store. */
struct uploads {
    pthread_mutex_t lock;
    struct table held_until; /* by result: the second until which it is not offered again */
    _Atomic uint32_t count;  /* under way */
    pthread_mutex_t sending; /* one at a time, because each holds a copy of its result in memory */
};

struct resolver {
    const struct service_settings *settings;
    char options[OPTIONS_SIZE]; /* the output options, as they stand in keys */
    uint64_t seed;              /* for hashes of what users choose */
    double started;
    struct credentials own;
    struct surroundings surroundings;
    struct view system; /* the daemon's own files */
    struct view paths;  /* the tree under --root */

    struct cache *cache;
    struct discovery *discovery;
    struct watches *watches;
    struct spellings *spellings;
    struct failures failures;
    struct counters counters;
    struct uploads uploads;

    /* The numbers of results for which a pass of the scan was awaited after their source changed.
     */
    _Atomic int64_t rescanned[RESCANNED_SLOTS];

    struct threads threads;
    struct budget budget;
    struct jobs jobs;
    struct workers workers;
    pthread_mutex_t listing_lock; /* for the one worker that looks into zips for listings */
};
