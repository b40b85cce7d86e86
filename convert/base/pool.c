#include "convert/base/pool.h"

#include "convert/base/system.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/prctl.h>

struct loop {
    struct loop *next;
    pool_task *task;
    void *context;
    size_t count;
    atomic_size_t claimed;
    uint32_t depth;
    uint32_t helpers;
};

struct member {
    struct pool *pool;
    pthread_t handle;
    uint32_t depth; /* of the innermost loop whose task it is running */
};

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct loop *loops;
    struct loop errand;
    bool stopping;
    uint32_t threads;
    int32_t awake;
    double awake_since; /* when that count last changed */
    double shared_seconds;
    struct member members[POOL_MAX_THREADS];
};

/* The lock must be held. */
static void count_awake(struct pool *pool, int32_t change)
{
    const double now = clock_seconds();
    if (pool->awake > 1)
        pool->shared_seconds += now - pool->awake_since;
    pool->awake += change;
    pool->awake_since = now;
}

static void run_loop(struct pool *pool, struct loop *loop, uint32_t thread)
{
    const uint32_t outer_depth = pool->members[thread].depth;
    pool->members[thread].depth = loop->depth;
    for (size_t index; (index = atomic_fetch_add(&loop->claimed, 1)) < loop->count;)
        loop->task(loop->context, index, thread);
    pool->members[thread].depth = outer_depth;
}

static bool can_join(const struct loop *loop, uint32_t depth)
{
    return loop->depth > depth && loop->claimed < loop->count;
}

/*
 * Joins a loop deeper than `depth`, or else sleeps until something changes. Joining a shallower
 * one could start a task that uses the per-thread state of the task that is waiting here.
 */
static void help_or_wait(struct pool *pool, uint32_t thread, uint32_t depth)
{
    struct loop *loop = can_join(&pool->errand, depth) ? &pool->errand : pool->loops;
    while (loop && !can_join(loop, depth))
        loop = loop->next;
    if (!loop) {
        count_awake(pool, -1);
        pthread_cond_wait(&pool->changed, &pool->lock);
        count_awake(pool, 1);
        return;
    }
    loop->helpers++;
    pthread_mutex_unlock(&pool->lock);
    run_loop(pool, loop, thread);
    pthread_mutex_lock(&pool->lock);
    if (--loop->helpers == 0)
        pthread_cond_broadcast(&pool->changed);
}

static void *member_main(void *argument)
{
    struct member *member = argument;
    struct pool *pool = member->pool;
    pthread_mutex_lock(&pool->lock);
    count_awake(pool, 1);
    while (!pool->stopping)
        help_or_wait(pool, (uint32_t)(member - pool->members), 0);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/*
 * In a virtual machine, Linux often starts a thread on its creator's processor, and takes
 * milliseconds to move it to an idle one. This starts it on any other, and then lets it run on all.
 */
static bool start_elsewhere(struct member *member)
{
    cpu_set_t allowed;
    const int here = sched_getcpu();
    /* A filter of system calls may kill the process for setting an affinity. */
    if (here < 0 || prctl(PR_GET_SECCOMP) != 0 ||
        sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2)
        return false;
    cpu_set_t others = allowed;
    CPU_CLR((size_t)here, &others);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    const bool is_started = pthread_attr_setaffinity_np(&attributes, sizeof others, &others) == 0 &&
                            pthread_create(&member->handle, &attributes, member_main, member) == 0;
    pthread_attr_destroy(&attributes);
    if (is_started)
        pthread_setaffinity_np(member->handle, sizeof allowed, &allowed);
    return is_started;
}

struct pool *pool_create(uint32_t threads)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->changed, NULL);
    pool->awake = 1;
    if (threads == 0)
        threads = available_processors();
    /* Running with fewer threads than asked for changes nothing but the time taken. */
    for (pool->threads = 1; pool->threads < MIN(threads, POOL_MAX_THREADS); pool->threads++) {
        struct member *member = &pool->members[pool->threads];
        member->pool = pool;
        if (!start_elsewhere(member) &&
            pthread_create(&member->handle, NULL, member_main, member) != 0)
            break;
    }
    return pool;
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    for (uint32_t thread = 1; thread < pool->threads; thread++)
        pthread_join(pool->members[thread].handle, NULL);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

uint32_t pool_threads(const struct pool *pool)
{
    return pool->threads;
}

double pool_shared_seconds(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    count_awake(pool, 0);
    const double seconds = pool->shared_seconds;
    pthread_mutex_unlock(&pool->lock);
    return seconds;
}

void pool_for(struct pool *pool, uint32_t thread, size_t count, pool_task *task, void *context)
{
    struct loop loop = {
        .task = task, .context = context, .count = count, .depth = pool->members[thread].depth + 1};
    if (count <= 1 || pool->threads == 1) {
        run_loop(pool, &loop, thread);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    loop.next = pool->loops;
    pool->loops = &loop;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);

    run_loop(pool, &loop, thread);

    pthread_mutex_lock(&pool->lock);
    while (loop.helpers)
        help_or_wait(pool, thread, loop.depth);
    struct loop **link = &pool->loops;
    while (*link != &loop)
        link = &(*link)->next;
    *link = loop.next;
    pthread_mutex_unlock(&pool->lock);
}

void pool_start_errand(struct pool *pool, pool_task *task, void *context)
{
    pthread_mutex_lock(&pool->lock);
    pool->errand = (struct loop){.task = task, .context = context, .count = 1, .depth = 1};
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

void pool_finish_errand(struct pool *pool)
{
    run_loop(pool, &pool->errand, 0);
    pthread_mutex_lock(&pool->lock);
    while (pool->errand.helpers)
        help_or_wait(pool, 0, pool->errand.depth);
    pthread_mutex_unlock(&pool->lock);
}
