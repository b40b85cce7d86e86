/*
 * What is remembered for a time, by 64-bit key. A new entry takes the place of any other in its
 * slot, which bounds the memory, so forgetting one must be harmless. Any thread may use a table.
 */
#pragma once

#include "convert/base/buffer.h"

#include <pthread.h>

struct expiring {
    pthread_mutex_t lock;
    size_t slot_count;
    struct expiring_slot *slots; /* NULL until the first entry */
};

#define EXPIRING_INITIAL(count)                                                                    \
    ((struct expiring){.lock = PTHREAD_MUTEX_INITIALIZER, .slot_count = (count)})

/* Forgets all, and frees the memory. The table can still be used. */
void expiring_clear(struct expiring *table);

struct expiry {
    double pause; /* what a back-off doubles */
    double until; /* by clock_seconds() */
};

/* Copies `data`, which may be empty. An expiry of zeros forgets the key. */
void expiring_put(struct expiring *table, uint64_t key, struct expiry expiry, struct span data);

/* All zeros for an unknown key. One that has not expired appends its data, unless `data` is NULL.
 */
struct expiry expiring_get(struct expiring *table, uint64_t key, struct buffer *data);

/* Whether the key is there, and has not expired. `data` is as above. */
bool expiring_holds(struct expiring *table, uint64_t key, struct buffer *data);

void expiring_add(struct expiring *table, uint64_t key, double seconds, struct span data);

/* Adds it for `shortest`, or for twice as long as the last time. */
void expiring_back_off(struct expiring *table, uint64_t key, double shortest, double longest,
                       struct span data);
