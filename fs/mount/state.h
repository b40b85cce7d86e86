/* What the mount's files share. */
#pragma once

#define FUSE_USE_VERSION 312

#include "fs/mount/nodes.h"
#include "fs/mount/quota.h"

#include <fuse_lowlevel.h>

struct mount {
    struct service *service;
    const struct service_settings *settings;
    struct fuse_session *session;
    struct nodes *nodes;
    struct loop *loop;
    uid_t uid;
    gid_t gid;
    int64_t started; /* in seconds since 1970 */
    void (*on_ready)(void *context);
    void *ready_context;

    struct quota running_requests, waiting_requests, handle_weights;
    int wake_watcher; /* an eventfd */

    pthread_mutex_t lock;
    TAILQ_HEAD(, request) unanswered; /* oldest first */
    LIST_HEAD(, handle) handles;
    uint32_t replying;
    pthread_cond_t has_replied;
    bool is_closing;
};
