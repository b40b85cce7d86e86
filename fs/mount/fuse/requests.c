#include "fs/mount/fuse/requests.h"

#include "convert/base/system.h"
#include "fs/mount/fuse/loop.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <xxhash.h>

/* In seconds. */
#define SIGNAL_POLL 0.02
#define DEADLINE_POLL 0.1
#define IDLE_POLL 1.0
#define REPLY_GRACE 0.5

/* libfuse holds the request's lock here, so replying is left to the watcher. */
static void note_interrupt(fuse_req_t req, void *context)
{
    (void)req;
    struct request *request = context;
    request->is_interrupted = true;
    eventfd_write(request->mount->wake_watcher, 1);
}

/* Needs the mount's lock. */
static double deadline_for(const struct request *request)
{
    const double max_wait = request->mount->settings->max_wait;
    const double kernels = kernel_timeout_deadline(request->mount->kernel_timeout,
                                                   loop_request_number(), request->began);
    return max_wait > 0 ? MIN(kernels, request->began + max_wait) : kernels;
}

static bool show_to_watcher(struct request *request)
{
    struct mount *mount = request->mount;
    pthread_mutex_lock(&mount->lock);
    const bool is_open = !mount->is_closing;
    request->is_unanswered = is_open;
    if (is_open) {
        request->deadline = deadline_for(request);
        TAILQ_INSERT_TAIL(&mount->unanswered, request, link);
        fuse_req_interrupt_func(request->req, note_interrupt, request);
    }
    pthread_mutex_unlock(&mount->lock);
    return is_open;
}

/* Returns 0 or an errno. */
static int admit(struct request *request, fuse_ino_t node)
{
    const uint32_t uid = request->caller.credentials.uid;
    if (!nodes_get(request->mount->nodes, node, &request->node))
        return ESTALE;
    request->wish = (struct wish){.caller = &request->caller,
                                  .kind = request->node.facts.kind,
                                  .subject = request->node.subject};
    if (!quota_take(request->quota, uid, 1))
        return EAGAIN;
    if (show_to_watcher(request))
        return 0;
    quota_return(request->quota, uid, 1);
    return ENOTCONN;
}

struct request *request_begin(fuse_req_t req, fuse_ino_t node)
{
    const struct fuse_ctx *context = fuse_req_ctx(req);
    struct mount *mount = fuse_req_userdata(req);
    struct request *request = malloc(sizeof *request);
    if (!request) {
        fuse_reply_err(req, ENOMEM);
        return NULL;
    }
    memset(request, 0, offsetof(struct request, caller));
    request->mount = mount;
    request->req = req;
    request->began = clock_seconds();
    request->quota = &mount->running_requests;
    service_meet(mount->service, &request->caller, context->uid, context->gid,
                 mount->sees_callers ? context->pid : 0);
    const int refusal = admit(request, node);
    if (!refusal)
        return request;
    fuse_reply_err(req, refusal);
    free(request);
    return NULL;
}

static void destroy(struct request *request)
{
    if (request->holds_node)
        nodes_close(request->mount->nodes, request->node.facts.number);
    quota_return(request->quota, request->caller.credentials.uid, 1);
    free(request);
}

void request_end(struct request **request)
{
    if (!*request)
        return;
    struct mount *mount = (*request)->mount;
    const bool was_claimed = (*request)->is_claimed;
    destroy(*request);
    *request = NULL;
    pthread_mutex_lock(&mount->lock);
    mount->replying -= was_claimed;
    pthread_cond_signal(&mount->has_replied);
    pthread_mutex_unlock(&mount->lock);
}

uint64_t request_asker(const struct request *request)
{
    const struct node_copy *node = &request->node;
    const uint64_t parts[] = {request->caller.credentials.uid, (uint64_t)request->caller.thread,
                              node->facts.owner, node->facts.kind};
    const uint64_t seed = XXH3_64bits_withSeed(parts, sizeof parts, request->mount->settings->seed);
    return XXH3_64bits_withSeed(node->subject, strlen(node->subject), seed);
}

/* Needs the mount's lock. */
static void hide_from_watcher(struct request *request)
{
    TAILQ_REMOVE(&request->mount->unanswered, request, link);
    request->is_unanswered = false;
    fuse_req_interrupt_func(request->req, NULL, NULL);
}

bool request_claim(struct request *request)
{
    struct mount *mount = request->mount;
    pthread_mutex_lock(&mount->lock);
    request->is_claimed = request->is_unanswered;
    if (request->is_claimed) {
        hide_from_watcher(request);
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

static void finish(struct wish_waiter *waiter, struct outcome *outcome)
{
    CLEANUP(request_end) struct request *request = (struct request *)waiter;
    request->conclude(request, outcome);
    result_release(&outcome->result);
}

static bool count_as_waiting(struct request *request)
{
    const uint32_t uid = request->caller.credentials.uid;
    if (!quota_take(&request->mount->waiting_requests, uid, 1))
        return false;
    quota_return(request->quota, uid, 1);
    request->quota = &request->mount->waiting_requests;
    return true;
}

void request_ask(struct request *request, request_conclusion *conclude)
{
    struct service *service = request->mount->service;
    struct outcome outcome;
    request->conclude = conclude;
    request->waiter.finish = finish;
    if (service_try(service, &request->wish, &outcome))
        finish(&request->waiter, &outcome);
    else if (count_as_waiting(request))
        service_wait(service, &request->wish, &outcome, &request->waiter);
    else
        finish(&request->waiter, &(struct outcome){.error = ERROR_BUSY});
}

/* An interrupt comes once and names no signal, so the caller's pending signals are watched. */
static int verdict_on(const struct request *request, double now)
{
    if (request->mount->is_closing)
        return ENOTCONN;
    if (request->is_interrupted && thread_wants_to_leave(request->caller.thread))
        return EINTR;
    return now > request->deadline ? ETIMEDOUT : 0;
}

/* Needs the mount's lock. A request that is on no job's list is still its thread's to end. */
static void turn_away(struct request *request, int number)
{
    fuse_req_t req = request->req;
    hide_from_watcher(request);
    if (service_leave(request->mount->service, &request->waiter))
        destroy(request);
    fuse_reply_err(req, number);
}

double requests_watch(struct mount *mount)
{
    const double max_wait = mount->settings->max_wait;
    double rest = max_wait > 0 ? MIN(max_wait / 2, IDLE_POLL) : IDLE_POLL;
    pthread_mutex_lock(&mount->lock);
    const double now = clock_seconds();
    for (struct request *request = TAILQ_FIRST(&mount->unanswered), *next; request;
         request = next) {
        next = TAILQ_NEXT(request, link);
        const int number = verdict_on(request, now);
        if (number)
            turn_away(request, number);
        else
            rest = MIN(rest, request->is_interrupted ? SIGNAL_POLL : DEADLINE_POLL);
    }
    pthread_mutex_unlock(&mount->lock);
    return MAX(rest, SIGNAL_POLL);
}

void requests_close(struct mount *mount)
{
    const double deadline = clock_seconds() + REPLY_GRACE;
    pthread_mutex_lock(&mount->lock);
    mount->is_closing = true;
    pthread_mutex_unlock(&mount->lock);
    requests_watch(mount);
    pthread_mutex_lock(&mount->lock);
    while (mount->replying && condition_wait_until(&mount->has_replied, &mount->lock, deadline)) {
    }
    pthread_mutex_unlock(&mount->lock);
}
