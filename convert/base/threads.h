/* Gives each task a thread at once, so that no task waits behind another. Idle threads end. */
#pragma once

#include "convert/base/common.h"

#include <pthread.h>
#include <sys/queue.h>

struct threads {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    LIST_HEAD(, idle_thread) idle; /* the latest first, so that the others run out their time */
    uint32_t count;
    pthread_t leaver; /* the last to end, which the next joins */
    bool has_leaver, is_closed;
    bool is_awaited; /* by threads_close; at other times nobody would join a thread */
};

#define THREADS_INITIAL                                                                            \
    ((struct threads){.lock = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER})

/* False if no thread can be had. */
bool threads_run(struct threads *threads, void (*run)(void *context), void *context);

/*
 * For work on a disk that may hang. True if `run` has ended within `seconds`. If not, it goes on
 * and counts in `overdue`, or is not begun while that is 4; and `discard`, unless NULL, gets the
 * context.
 */
bool threads_run_within(struct threads *threads, double seconds, _Atomic uint32_t *overdue,
                        void (*run)(void *context), void (*discard)(void *context), void *context);

/* Refuses new tasks. True if every thread has ended before clock_seconds() reaches `deadline`. */
bool threads_close(struct threads *threads, double deadline);
