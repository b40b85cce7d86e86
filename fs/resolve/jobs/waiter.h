/* One caller on the list of a job. */
#pragma once

#include "convert/base/common.h"

#include <sys/queue.h>

struct job;

/* Its owner sets the first two members, and zeroes the rest. */
struct waiter {
    uint32_t uid;
    /* Called once, with no lock held, unless jobs_leave was true. `job` is NULL if none ran. */
    void (*finish)(struct waiter *waiter, struct job *job);
    LIST_ENTRY(waiter) link;
    struct job *job;
    bool has_left;
};
