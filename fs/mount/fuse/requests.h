/*
 * A request that may wait for a disk or for a job. Its thread, or its job, answers it; the watcher
 * does instead if the caller has waited too long or wants to leave.
 */
#pragma once

#include "fs/mount/fuse/state.h"

#include <stdatomic.h>

struct request;

/* Calls request_claim, and replies if that is true. It may take the outcome's result. */
typedef void request_conclusion(struct request *request, struct outcome *outcome);

struct request {
    struct wish_waiter waiter;
    struct mount *mount;
    fuse_req_t req;
    double began, deadline;
    struct quota *quota; /* in which it counts */
    struct wish wish;    /* about its node */
    request_conclusion *conclude;
    bool holds_node;
    bool is_misled; /* an open whose caller has just been given a guess for the size */
    struct fuse_file_info file;

    TAILQ_ENTRY(request) link;
    bool is_unanswered, is_claimed;
    atomic_bool is_interrupted;

    struct caller caller;
    struct node_copy node;
};

/* NULL if it has been answered with an error already, as for a node that was dropped. */
struct request *request_begin(fuse_req_t req, fuse_ino_t node);

/* Does nothing for NULL. */
void request_end(struct request **request);

/* A hash of who asks and of the name, which is the same for a stat and the open after it. */
uint64_t request_asker(const struct request *request);

/* False if it has been answered meanwhile. Reply at once if it is true. */
bool request_claim(struct request *request);

void request_fail(struct request *request, int number);

/*
 * Puts the request's wish to the service, and ends the request after `conclude`. If that takes a
 * wait, the request waits on a job's list and this returns at once.
 */
void request_ask(struct request *request, request_conclusion *conclude);

/* Answers those that are overdue or want to leave. Returns the seconds until the next look. */
double requests_watch(struct mount *mount);

/* Answers all, refuses more, and returns once no reply is being written. */
void requests_close(struct mount *mount);
