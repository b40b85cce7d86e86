/* What the mount's files share. */
#pragma once

#define FUSE_USE_VERSION 312

#include "fs/mount/nodes.h"
#include "fs/service/common/quota.h"
#include "fs/service/names/readers.h"
#include "fs/service/service.h"

#include <fuse_lowlevel.h>
#include <semaphore.h>

struct mount {
    struct service *service;
    struct fuse_session *session;
    struct nodes *nodes;
    struct readers readers;
    int64_t started; /* in seconds since 1970 */
    void (*on_ready)(void *context);
    void *ready_context;

    struct quota quick_requests, slow_requests, handle_bytes;
    pthread_mutex_t lock;
    TAILQ_HEAD(, request) parked; /* not answered yet, oldest first */
    LIST_HEAD(, handle) handles;
    uint32_t replying;
    pthread_cond_t has_replied;
    bool is_closing;
    sem_t wake_watcher;
    pthread_t watcher;
};

/* In entries.c: what a name is. */
void add_entry_operations(struct fuse_lowlevel_ops *operations);

/* In handles.c: what is open. */
void add_handle_operations(struct fuse_lowlevel_ops *operations);

/* The kernel sends no release for what is open when the mount ends. */
void release_all_handles(struct mount *mount);
