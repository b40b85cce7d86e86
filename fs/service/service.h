/* From a name to a result: cache, discovery, worker, cache. Any thread may call any of this. */
#pragma once

#include "cache/cache.h"
#include "convert/base/table.h"
#include "fs/service/common/caller.h"
#include "fs/service/common/threads.h"
#include "fs/service/jobs/queue.h"
#include "fs/service/jobs/workers.h"
#include "fs/service/resolve/failures.h"

#include <stdatomic.h>

enum { OPTIONS_SIZE = 64 };

struct counters {
    _Atomic uint64_t hits, misses, not_found, conversions, conversion_microseconds;
    _Atomic uint64_t failures[ERROR_KIND_COUNT];
    _Atomic uint64_t fetches, uploads, failed_uploads;
};

struct service {
    const struct service_settings *settings;
    char options[OPTIONS_SIZE]; /* the output options, as they stand in keys */
    uint64_t seed;              /* for hashes of what users choose */
    double started;
    struct credentials own;
    struct view system; /* the daemon's own files */
    struct view paths;  /* the tree under --root */
    struct cache *cache;
    struct discovery *discovery;
    struct workers workers;
    struct queue queue;
    struct threads threads;
    struct failures failures;
    struct counters counters;
    atomic_bool is_stopping;
    struct wait_hooks onlooker; /* a command may set this, to be told of downloads' progress */

    pthread_mutex_t offer_lock;
    struct table
        offers; /* by result: the second until which it is not offered to the store again */
    _Atomic uint32_t uploading;
    pthread_mutex_t upload_lock;
    pthread_mutex_t listing_lock; /* for the worker that looks into zips for listings */
};

/* The settings' paths must be settled. Fails with ERROR_BUSY while another process has the cache.
 * `owner` is named to the next. */
struct service *service_create(const struct service_settings *settings, const char *owner,
                               struct error *error);

/*
 * Ends all work, and stores what it can until clock_seconds() reaches `deadline`. Only if it
 * returns true has every thread ended, so that service_destroy may follow.
 */
bool service_stop(struct service *service, double deadline);
void service_destroy(struct service *service);

/* Lets go of what has expired. Call it every second or so. */
void service_tidy(struct service *service);

enum goal {
    GOAL_PEEK,    /* what is known without waiting */
    GOAL_EXISTS,  /* whether there is anything to convert */
    GOAL_CONVERT, /* the result */
};

/* Call answer_deinit whether or not the question had an answer. */
struct answer {
    struct result *result; /* NULL if it is not converted yet */
    bool is_provisional;   /* waiting could show that there is nothing, or something better */
    bool has_waited;       /* for a conversion, its own or another's */
    bool is_logged;
    uint64_t stamp; /* of the file that a path names */
    struct build_id id;
    uint32_t quality; /* as expected, until it is converted; 0 if that is unknown */
    char source[PATH_MAX];
    char link[PATH_MAX]; /* where the path leads, if its last name is a symbolic link */
    struct buffer log;   /* the places tried */
    struct error error;
};

void answer_init(struct answer *answer);
void answer_deinit(struct answer *answer);

/* A subject is an ID in lowercase hex, or a path in the mount with its slash and without ".gsym".
 */
static inline bool is_path_subject(const char *subject)
{
    return subject[0] == '/';
}

bool service_resolve(struct service *service, struct caller *caller, const char *subject,
                     enum goal goal, struct answer *answer);

/* Converts one object of a file, and publishes it under its ID unless a better result is there. */
bool service_add(struct service *service, const char *path, const struct slice_selector *slice,
                 bool pin, struct answer *answer);
