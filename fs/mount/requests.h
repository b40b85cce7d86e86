/*
 * A request that touches a path, a server or a worker is parked, and answered from a thread of its
 * own. A watcher answers instead if the caller has waited too long or wants to leave.
 */
#pragma once

#include "fs/mount/state.h"

struct request;

/* Calls request_claim, and replies if that is true. */
typedef void request_handler(struct request *request);

struct request {
    struct mount *mount;
    fuse_req_t req;
    request_handler *handle;
    bool is_slow; /* it may wait for a conversion or a server */
    struct node_copy node;
    struct caller caller;
    struct fuse_file_info file;
    size_t size;
    double began;

    TAILQ_ENTRY(request) link;
    bool is_parked, is_claimed;
    atomic_bool is_interrupted;
    char name[];
};

/* NULL if it has answered with an error already, as for a node that was dropped. */
struct request *request_create(fuse_req_t req, fuse_ino_t node, const char *name);

/* Takes the request. */
void request_park(struct request *request, request_handler *handle, bool is_slow);

/* False if it has been answered meanwhile. Reply at once if it is true. */
bool request_claim(struct request *request);

void request_fail(struct request *request, int number);

bool watcher_start(struct mount *mount);

/* Answers all that is parked, and returns once no reply is being written. */
void watcher_stop(struct mount *mount);
