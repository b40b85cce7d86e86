/*
 * The threads that read the kernel's requests. Each answers what it has read. One that finds no
 * other left reading starts another first, so a request that waits for a disk delays no other.
 */
#pragma once

#include "fs/mount/fuse/state.h"

#include <stdatomic.h>

struct loop {
    struct mount *mount;
    _Atomic int end; /* the errno with which reading has ended: ENODEV after an unmount */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    LIST_HEAD(, loop_thread) reading;
    uint32_t threads, readers; /* the second counts those that are about to read too */
    bool is_stopping;
};

/* When reading ends, the mount's watcher is woken. */
bool loop_start(struct loop *loop, struct mount *mount);

/* Returns once no thread reads, and all have ended that are not stuck on a disk. */
void loop_stop(struct loop *loop);

/* Of the request that this thread has just read. No other request of this mount ever has it. */
uint64_t loop_request_number(void);
