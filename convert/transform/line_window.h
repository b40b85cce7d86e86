/*
 * A large compressed .debug_line, inflated just ahead of the units and reused behind them. Linkers
 * put the tables in the order of their units. Any other order is served from a second, whole copy.
 */
#pragma once

#include "convert/base/pool.h"
#include "convert/object/section_data.h"

#include <pthread.h>
#include <stdatomic.h>

struct line_window {
    struct section_data *section;
    bool slides; /* if not, the caller makes all of `section` ready before any unit is read */
    _Atomic uint64_t latest; /* the highest offset of a table that was asked for */
    _Atomic uint64_t floors[POOL_MAX_THREADS]; /* what each thread holds on to, or UINT64_MAX */
    pthread_mutex_t lock;                      /* for `section` and the rest */
    uint64_t lost;                             /* bytes before this may have been reused */
    struct error fault;                        /* why `section` inflates no further */
    struct section_data whole;
};

void line_window_init(struct line_window *window, struct section_data *section);
void line_window_deinit(struct line_window *window);

/* Keeps the tables from the latest on, until the thread lets go. Call it in the order of units. */
void line_window_hold(struct line_window *window, uint32_t thread);
void line_window_let_go(struct line_window *window, uint32_t thread);

/* The section, in which the table at `offset` can be read until the thread lets go. */
bool line_window_reach(struct line_window *window, uint32_t thread, uint64_t offset,
                       struct span *out, struct error *error);

/* The section, all of which can be read until line_window_deinit. */
bool line_window_whole(struct line_window *window, struct span *out, struct error *error);

/* Inflates what no unit asked for, since the checksum is at the end. */
bool line_window_finish(struct line_window *window, struct error *error);
