/* What the mount's files share. */
#pragma once

#define FUSE_USE_VERSION 312

#include "fs/mount/fuse/attachment.h"
#include "fs/mount/fuse/guesses.h"
#include "fs/mount/fuse/handle_table.h"
#include "fs/mount/fuse/kernel_timeout.h"
#include "fs/mount/fuse/measured.h"
#include "fs/mount/fuse/retries.h"

#include <fuse_lowlevel.h>

struct mount {
    struct service *service;
    struct service_settings *settings;
    struct attachment attachment;
    struct ledger *ledger;
    struct fuse_session *session;
    struct nodes *nodes;
    struct handle_table *handles;
    struct guesses guesses;
    struct measured measured;
    struct retries retries;
    struct loop *loop;
    uid_t uid;
    gid_t gid;
    bool sees_callers; /* the kernel's numbers for them are those of this process's namespace */

    struct quota running_requests, waiting_requests;
    int wake_watcher; /* an eventfd */

    pthread_mutex_t lock;
    TAILQ_HEAD(, request) unanswered; /* oldest first */
    struct kernel_timeout *kernel_timeout;
    uint32_t replying;
    pthread_cond_t has_replied;
    bool is_closing;
};
