#include "fs/mount/requests.h"

#include "convert/base/system.h"

#include <errno.h>
#include <unistd.h>

/* In seconds. */
#define SIGNAL_POLL 0.02
#define DEADLINE_POLL 0.1
#define TIDY_INTERVAL 1.0
#define REPLY_GRACE 0.5

enum { NANOSECONDS = 1000000000 };

struct request *request_create(fuse_req_t req, fuse_ino_t node, const char *name)
{
    const struct fuse_ctx *context = fuse_req_ctx(req);
    struct mount *mount = fuse_req_userdata(req);
    struct request *request = malloc(sizeof *request + strlen(name) + 1);
    if (!request || !nodes_get(mount->nodes, node, &request->node)) {
        fuse_reply_err(req, request ? ESTALE : ENOMEM);
        free(request);
        return NULL;
    }
    request->mount = mount;
    request->req = req;
    request->began = clock_seconds();
    request->is_claimed = false;
    atomic_init(&request->is_interrupted, false);
    caller_init(&request->caller, context->uid, context->gid, context->pid);
    memcpy(request->name, name, strlen(name) + 1);
    return request;
}

/* libfuse holds the request's lock here, so replying is left to the watcher. */
static void note_interrupt(fuse_req_t req, void *context)
{
    (void)req;
    struct request *request = context;
    request->is_interrupted = true;
    sem_post(&request->mount->wake_watcher);
}

/* Needs the mount's lock. */
static void unpark(struct request *request)
{
    TAILQ_REMOVE(&request->mount->parked, request, link);
    request->is_parked = false;
    fuse_req_interrupt_func(request->req, NULL, NULL);
}

bool request_claim(struct request *request)
{
    struct mount *mount = request->mount;
    pthread_mutex_lock(&mount->lock);
    request->is_claimed = request->is_parked;
    if (request->is_claimed) {
        unpark(request);
        mount->replying++;
    }
    pthread_mutex_unlock(&mount->lock);
    return request->is_claimed;
}

void request_fail(struct request *request, int number)
{
    if (request_claim(request))
        fuse_reply_err(request->req, number);
}

static struct quota *quota_of(const struct request *request)
{
    return request->is_slow ? &request->mount->slow_requests : &request->mount->quick_requests;
}

static void finish(struct request *request)
{
    struct mount *mount = request->mount;
    quota_return(quota_of(request), request->caller.credentials.uid, 1);
    pthread_mutex_lock(&mount->lock);
    mount->replying -= request->is_claimed;
    pthread_cond_signal(&mount->has_replied);
    pthread_mutex_unlock(&mount->lock);
    free(request);
}

static void run(void *context)
{
    struct request *request = context;
    request->handle(request);
    finish(request);
}

void request_park(struct request *request, request_handler *handle, bool is_slow)
{
    struct mount *mount = request->mount;
    request->handle = handle;
    request->is_slow = is_slow;
    if (!quota_take(quota_of(request), request->caller.credentials.uid, 1)) {
        fuse_reply_err(request->req, EAGAIN);
        free(request);
        return;
    }
    fuse_req_interrupt_func(request->req, note_interrupt, request);
    pthread_mutex_lock(&mount->lock);
    request->is_parked = true;
    TAILQ_INSERT_TAIL(&mount->parked, request, link);
    pthread_mutex_unlock(&mount->lock);
    if (!threads_run(&mount->service->threads, run, request)) {
        request_fail(request, EAGAIN);
        finish(request);
    }
}

/* An interrupt comes once and names no signal, so the caller's pending signals are watched. */
static int verdict_on(const struct request *request, double now)
{
    const double max_wait = request->mount->service->settings->max_wait;
    if (request->mount->is_closing)
        return ENOTCONN;
    if (request->is_interrupted && thread_wants_to_leave(request->caller.thread))
        return EINTR;
    return max_wait > 0 && now > request->began + max_wait ? ETIMEDOUT : 0;
}

/* Needs the mount's lock. Returns how long it can be until the next look. */
static double release_waiters(struct mount *mount)
{
    const double now = clock_seconds();
    const double max_wait = mount->service->settings->max_wait;
    double rest = max_wait > 0 ? MAX(MIN(max_wait / 2, TIDY_INTERVAL), SIGNAL_POLL) : TIDY_INTERVAL;
    for (struct request *request = TAILQ_FIRST(&mount->parked), *next; request; request = next) {
        next = TAILQ_NEXT(request, link);
        const int number = verdict_on(request, now);
        if (number) {
            unpark(request);
            fuse_reply_err(request->req, number);
        } else {
            rest = MIN(rest, request->is_interrupted ? SIGNAL_POLL : DEADLINE_POLL);
        }
    }
    return rest;
}

static void *watch(void *context)
{
    struct mount *mount = context;
    for (double next_tidy = 0;;) {
        pthread_mutex_lock(&mount->lock);
        const double until = clock_seconds() + release_waiters(mount);
        const bool is_closing = mount->is_closing;
        pthread_mutex_unlock(&mount->lock);
        if (is_closing)
            return NULL;
        if (clock_seconds() > next_tidy) {
            readers_expire(&mount->readers);
            service_tidy(mount->service);
            next_tidy = clock_seconds() + TIDY_INTERVAL;
        }
        const struct timespec deadline = {(time_t)until,
                                          (long)((until - (double)(time_t)until) * NANOSECONDS)};
        sem_clockwait(&mount->wake_watcher, CLOCK_MONOTONIC, &deadline);
    }
}

bool watcher_start(struct mount *mount)
{
    return sem_init(&mount->wake_watcher, 0, 0) == 0 &&
           pthread_create(&mount->watcher, NULL, watch, mount) == 0;
}

void watcher_stop(struct mount *mount)
{
    pthread_mutex_lock(&mount->lock);
    mount->is_closing = true;
    pthread_mutex_unlock(&mount->lock);
    sem_post(&mount->wake_watcher);
    pthread_join(mount->watcher, NULL);
    const double deadline = clock_seconds() + REPLY_GRACE;
    pthread_mutex_lock(&mount->lock);
    while (mount->replying && condition_wait_until(&mount->has_replied, &mount->lock, deadline)) {
    }
    pthread_mutex_unlock(&mount->lock);
}
