/* All that it takes to get from a name to a result. Any thread may use it. */
#pragma once

#include "cache/cache.h"
#include "convert/base/expiring.h"
#include "discovery/files/caller.h"
#include "discovery/files/spellings.h"
#include "fs/resolve/followed.h"
#include "fs/resolve/jobs/workers.h"
#include "fs/resolve/misses.h"

enum { OPTIONS_SIZE = 64, DEVICE_SLOTS = 251 };

struct counters {
    _Atomic uint64_t hits, misses, not_found, conversions, conversion_microseconds;
    _Atomic uint64_t failures[ERROR_KIND_COUNT];
    _Atomic uint64_t fetches, uploads, failed_uploads;
};

/* What was found out lately. Each belongs to the file of its name. */
enum memo {
    MEMO_PRODUCE,
    MEMO_RENEWAL,
    MEMO_FRESHNESS,
    MEMO_RIVALS,
    MEMO_RECORD,
    MEMO_TRUST,
    MEMO_COUNT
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
    struct expiring memos[MEMO_COUNT];
    struct counters counters;
    struct misses misses;
    struct followed followed;
    pthread_mutex_t sending; /* one upload at a time: each holds a copy of its result in memory */
    _Atomic uint32_t overdue_checks[DEVICE_SLOTS]; /* by the device of the input */
    _Atomic uint32_t overdue_surveys, overdue_rival_searches;
    _Atomic uint64_t live_requests;
    _Atomic double listed_until; /* the kernel may still hold what a listing said of some ID */

    struct threads threads;
    struct budget budget;
    struct jobs jobs;
    struct workers workers;
    pthread_mutex_t listing_lock; /* for the one worker that looks into zips for listings */
};

/*
 * In seconds: the first and the longest pause before what has failed is tried again. The first lets
 * those who shared the job learn how it ended.
 */
static inline double first_retry(const struct resolver *resolver)
{
    return MAX(resolver->settings->sources.miss_ttl, 1);
}

#define LAST_RETRY 86400.0
