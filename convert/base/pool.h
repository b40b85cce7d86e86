/* Parallel loops. A task may start a loop of its own, and threads with nothing to do join in. */
#pragma once

#include "convert/base/allowance.h"

enum { POOL_MAX_THREADS = MAX_PROCESSORS };

struct pool;

/* `thread` is below pool_threads(), and no two tasks have the same one at the same time. */
typedef void pool_task(void *context, size_t index, uint32_t thread);

/* The creator counts as thread 0. Zero threads means available_processors(). NULL on failure. */
struct pool *pool_create(uint32_t threads);
void pool_destroy(struct pool *pool);
uint32_t pool_threads(const struct pool *pool);

/* For how long two or more threads have been at work. One that waits inside a task is at work. */
double pool_shared_seconds(struct pool *pool);

/* Runs `task` for each index below `count`, started in order, and returns when all have ended. */
void pool_for(struct pool *pool, uint32_t thread, size_t count, pool_task *task, void *context);

/*
 * An errand is one task that another thread runs while the creator goes on. Finishing waits for it,
 * or runs it if no thread has; it may be repeated, and must come before the next errand. Only the
 * creator calls these, outside any task.
 */
void pool_start_errand(struct pool *pool, pool_task *task, void *context);
void pool_finish_errand(struct pool *pool);

/* How many batches of `batch_size` hold `count` items. */
static inline size_t batch_count(size_t count, size_t batch_size)
{
    return (count + batch_size - 1) / batch_size;
}
