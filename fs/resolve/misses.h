/* The IDs that were asked for and not found, for the operator. Any thread may use it. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/build_id.h"

#include <pthread.h>

/* A new one takes the place of the one that was asked for longest ago. */
enum { MAX_MISSES = 1024 };

struct miss {
    struct build_id id; /* empty once it has been found */
    uint64_t count;
    int64_t first, last; /* in seconds since 1970 */
};

/* All zeros, but for the lock. */
struct misses {
    pthread_mutex_t lock;
    _Atomic uint32_t count; /* of the places that have been used */
    uint64_t hashes[MAX_MISSES];
    uint64_t turns[MAX_MISSES]; /* when each was last asked for */
    uint64_t turn;
    struct miss items[MAX_MISSES];
};

void misses_add(struct misses *misses, const struct build_id *id);

/* For an ID that has been served. */
void misses_remove(struct misses *misses, const struct build_id *id);

/* A heading, and a line for each ID, the most wanted first. */
void misses_describe(struct misses *misses, struct buffer *out);
