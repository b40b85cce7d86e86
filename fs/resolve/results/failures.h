/* Conversions that failed lately, so that they are not tried again and again. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

#include <pthread.h>

enum { FAILURE_SLOTS = 512 };

/* A new failure takes the place of any other with the same slot, which bounds the memory. */
struct failures {
    pthread_mutex_t lock;
    struct failure *slots[FAILURE_SLOTS];
};

/* It is remembered for `seconds`, and for twice as long each time that it happens again. */
void failures_add(struct failures *failures, uint64_t key, struct span trace,
                  const struct error *error, double seconds);

/* If one is remembered, appends its trace, which the caller must still check. */
bool failures_find(struct failures *failures, uint64_t key, struct buffer *trace,
                   struct error *error);

void failures_clear(struct failures *failures);
