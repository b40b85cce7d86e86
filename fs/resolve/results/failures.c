#include "fs/resolve/results/failures.h"

#include "convert/base/system.h"

#include <stdlib.h>

/* A longer trace is not kept, and the failure then stands until it expires. */
#define MAX_TRACE_SIZE (16 * KIB)
/* The least time lets those who shared the job learn how it ended. */
#define LEAST_SECONDS 1.0
#define MOST_SECONDS 86400.0

struct failure {
    uint64_t key;
    double seconds, until;
    struct error error;
    size_t trace_size;
    uint8_t trace[];
};

void failures_add(struct failures *failures, uint64_t key, struct span trace,
                  const struct error *error, double seconds)
{
    const size_t size = trace.size <= MAX_TRACE_SIZE ? trace.size : 0;
    struct failure *failure = malloc(sizeof *failure + size);
    if (!failure)
        return;
    if (size)
        memcpy(failure->trace, trace.data, size);
    failure->key = key;
    failure->error = *error;
    failure->trace_size = size;
    pthread_mutex_lock(&failures->lock);
    struct failure **slot = &failures->slots[key % FAILURE_SLOTS];
    failure->seconds = *slot && (*slot)->key == key && size == trace.size
                           ? MIN(2 * (*slot)->seconds, MOST_SECONDS)
                           : MAX(seconds, LEAST_SECONDS);
    failure->until = clock_seconds() + failure->seconds;
    free(*slot);
    *slot = failure;
    pthread_mutex_unlock(&failures->lock);
}

bool failures_find(struct failures *failures, uint64_t key, struct buffer *trace,
                   struct error *error)
{
    pthread_mutex_lock(&failures->lock);
    const struct failure *failure = failures->slots[key % FAILURE_SLOTS];
    const bool is_remembered = failure && failure->key == key && clock_seconds() < failure->until;
    if (is_remembered)
        *error = failure->error;
    if (is_remembered && failure->trace_size)
        buffer_append(trace, failure->trace, failure->trace_size);
    pthread_mutex_unlock(&failures->lock);
    return is_remembered;
}

void failures_clear(struct failures *failures)
{
    pthread_mutex_lock(&failures->lock);
    for (size_t i = 0; i < FAILURE_SLOTS; i++) {
        free(failures->slots[i]);
        failures->slots[i] = NULL;
    }
    pthread_mutex_unlock(&failures->lock);
}
