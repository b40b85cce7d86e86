#include "convert/base/threads.h"

#include "convert/base/system.h"

#include <stdlib.h>

#define STACK_SIZE (2 * MIB)
#define IDLE_SECONDS 2.0

enum { MAX_OVERDUE = 4 };

struct idle_thread {
    LIST_ENTRY(idle_thread) link;
    struct threads *threads;
    pthread_cond_t woken;
    void (*run)(void *context); /* NULL while it is idle */
    void *context;
};

/* Needs the lock. A thread that has left still runs libraries' destructors, which exit must await.
 */
static void join_leaver(struct threads *threads)
{
    if (threads->has_leaver)
        pthread_join(threads->leaver, NULL);
    threads->has_leaver = false;
}

static void *serve(void *context)
{
    struct idle_thread *self = context;
    struct threads *threads = self->threads;
    for (;;) {
        self->run(self->context);
        const double deadline = clock_seconds() + IDLE_SECONDS;
        pthread_mutex_lock(&threads->lock);
        self->run = NULL;
        LIST_INSERT_HEAD(&threads->idle, self, link);
        while (!self->run && !threads->is_closed &&
               condition_wait_until(&self->woken, &threads->lock, deadline)) {
        }
        if (!self->run)
            break;
        pthread_mutex_unlock(&threads->lock);
    }
    LIST_REMOVE(self, link);
    free(self);
    join_leaver(threads);
    threads->leaver = pthread_self();
    threads->has_leaver = threads->is_awaited;
    if (!threads->is_awaited)
        pthread_detach(pthread_self());
    threads->count--;
    pthread_cond_signal(&threads->ended);
    pthread_mutex_unlock(&threads->lock);
    return NULL;
}

static bool start(struct threads *threads, void (*run)(void *context), void *context)
{
    struct idle_thread *self = malloc(sizeof *self);
    if (!self)
        return false;
    *self = (struct idle_thread){
        .threads = threads, .woken = PTHREAD_COND_INITIALIZER, .run = run, .context = context};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    const bool is_started = pthread_create(&thread, &attributes, serve, self) == 0;
    pthread_attr_destroy(&attributes);
    if (!is_started)
        free(self);
    threads->count += is_started;
    return is_started;
}

bool threads_run(struct threads *threads, void (*run)(void *context), void *context)
{
    pthread_mutex_lock(&threads->lock);
    struct idle_thread *idle = threads->is_closed ? NULL : LIST_FIRST(&threads->idle);
    if (idle) {
        LIST_REMOVE(idle, link);
        idle->run = run;
        idle->context = context;
        pthread_cond_signal(&idle->woken);
    }
    const bool is_running = idle || (!threads->is_closed && start(threads, run, context));
    pthread_mutex_unlock(&threads->lock);
    return is_running;
}

struct timed_task {
    struct threads *threads;
    _Atomic uint32_t *overdue;
    void (*run)(void *context);
    void (*discard)(void *context);
    void *context;
    pthread_cond_t ended;
    bool has_ended, is_overdue;
};

static void run_timed_task(void *context)
{
    struct timed_task *task = context;
    struct threads *threads = task->threads;
    task->run(task->context);
    pthread_mutex_lock(&threads->lock);
    const bool is_overdue = task->is_overdue;
    *task->overdue -= is_overdue;
    task->has_ended = true;
    pthread_cond_signal(&task->ended);
    pthread_mutex_unlock(&threads->lock);
    if (!is_overdue)
        return;
    if (task->discard)
        task->discard(task->context);
    free(task);
}

bool threads_run_within(struct threads *threads, double seconds, _Atomic uint32_t *overdue,
                        void (*run)(void *context), void (*discard)(void *context), void *context)
{
    const double deadline = clock_seconds() + seconds;
    struct timed_task *task = *overdue < MAX_OVERDUE ? malloc(sizeof *task) : NULL;
    if (task)
        *task = (struct timed_task){
            threads, overdue, run, discard, context, PTHREAD_COND_INITIALIZER, false, false};
    if (!task || !threads_run(threads, run_timed_task, task)) {
        free(task);
        if (discard)
            discard(context);
        return false;
    }
    pthread_mutex_lock(&threads->lock);
    while (!task->has_ended && condition_wait_until(&task->ended, &threads->lock, deadline)) {
    }
    const bool has_ended = task->has_ended;
    task->is_overdue = !has_ended;
    *overdue += !has_ended;
    pthread_mutex_unlock(&threads->lock);
    if (has_ended)
        free(task);
    return has_ended;
}

bool threads_close(struct threads *threads, double deadline)
{
    pthread_mutex_lock(&threads->lock);
    threads->is_closed = true;
    threads->is_awaited = true;
    for (struct idle_thread *idle = LIST_FIRST(&threads->idle); idle; idle = LIST_NEXT(idle, link))
        pthread_cond_signal(&idle->woken);
    while (threads->count && condition_wait_until(&threads->ended, &threads->lock, deadline)) {
    }
    join_leaver(threads);
    threads->is_awaited = false;
    const bool has_ended = threads->count == 0;
    pthread_mutex_unlock(&threads->lock);
    return has_ended;
}
