/*
 * Requests that the kernel sends again, because their server died. One of them may be the cause.
 * Those that have seen two servers die are let in one at a time, each on trial while it is the
 * latest. Each death on trial makes it wait longer for the next, and after five it fails.
 */
#pragma once

#include "convert/base/vector.h"
#include "fs/mount/fuse/ledger.h"

#include <pthread.h>

/* FUSE_UNIQUE_RESEND: set in the number of such a request. */
#define RESENT_BIT (UINT64_C(1) << 63)

struct retries {
    struct ledger *ledger;
    uint64_t server;   /* the number of restarts before this one */
    double trials_end; /* so that many slow suspects delay nobody for long */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    VECTOR(struct retry *) all;
    struct retry *on_trial;
    double trial_end;
};

bool retries_init(struct retries *retries, struct ledger *ledger, uint64_t server);
void retries_deinit(struct retries *retries);

/* Waits for the request's turn. False if it is to fail. */
bool retries_admit(struct retries *retries, uint64_t request);

/* For when it has been answered. */
void retries_settle(struct retries *retries, uint64_t request);

/* For a server that ends of its own accord, which is no request's fault. */
void retries_pardon(struct retries *retries);
