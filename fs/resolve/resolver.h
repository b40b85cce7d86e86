/* All that it takes to get from a name to a result. Any thread may use it. */
#pragma once

#include "cache/cache.h"
#include "discovery/files/spellings.h"
#include "fs/resolve/common/caller.h"
#include "fs/resolve/fleet/followed.h"
#include "fs/resolve/ids/misses.h"
#include "fs/resolve/jobs/workers.h"
#include "fs/resolve/results/failures.h"

enum { OPTIONS_SIZE = 64, SOURCELESS_SLOTS = 1024, EXAMINED_SLOTS = 4096, DEVICE_SLOTS = 251 };
enum { RENEWAL_SLOTS = 16384 };

struct counters {
    _Atomic uint64_t hits, misses, not_found, conversions, conversion_microseconds;
    _Atomic uint64_t failures[ERROR_KIND_COUNT];
    _Atomic uint64_t fetches, uploads, failed_uploads;
};

/* An ID's result for which no local source was found lately. */
struct sourceless {
    _Atomic int64_t result;
    _Atomic double until;
};

/* An earlier converter's result, for which nothing newer was found lately. */
struct renewal {
    _Atomic int64_t result;
    _Atomic double seconds, due;
};

/* What IDs have learned of their segments. */
struct offsets {
    pthread_mutex_t lock, saving;
    json_t *unsaved; /* by ID: the text of a note that is not in the cache yet */
    _Atomic uint64_t examined[EXAMINED_SLOTS]; /* hashes of a result, a path's image and a user */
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
    struct misses misses;
    struct followed followed;
    pthread_mutex_t sending; /* one upload at a time: each holds a copy of its result in memory */
    struct offsets offsets;

    struct sourceless sourceless[SOURCELESS_SLOTS]; /* by result; a new one replaces an old */
    struct renewal renewals[RENEWAL_SLOTS];         /* likewise */
    _Atomic uint32_t overdue_checks[DEVICE_SLOTS];  /* by the device of the input */
    _Atomic uint32_t overdue_surveys;
    _Atomic uint64_t live_requests;
    _Atomic double listed_until; /* the kernel may still hold what a listing said of some ID */

    struct threads threads;
    struct budget budget;
    struct jobs jobs;
    struct workers workers;
    pthread_mutex_t listing_lock; /* for the one worker that looks into zips for listings */
};
