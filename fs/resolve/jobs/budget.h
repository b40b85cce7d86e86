/*
 * The processors and memory that workers share. A worker runs in one of `--jobs` slots, which go to
 * the user who has gone longest without. Whoever holds a slot waits for nothing that needs one.
 */
#pragma once

#include "convert/base/table.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum share_state { SHARE_IDLE, SHARE_QUEUED, SHARE_RUNNING, SHARE_PAUSED };

/* One job's part of the budget. The budget's lock guards it. */
struct share {
    TAILQ_ENTRY(share) link; /* unless it is idle */
    pthread_cond_t changed;
    uint64_t reserved; /* bytes that it is expected to need */
    uint64_t used;     /* bytes that it was last seen to hold */
    _Atomic enum share_state state;
    uint32_t uid;
    uint32_t threads; /* that its worker should use */
    bool must_run_alone;
    bool is_withdrawn;
};

struct budget {
    uint32_t slots, processors;
    uint64_t memory;

    pthread_mutex_t lock;
    TAILQ_HEAD(, share) shares;                /* oldest first */
    _Atomic uint32_t counts[SHARE_PAUSED + 1]; /* by state, but for the idle */
    uint64_t starts;
    struct table last_starts; /* by uid */
};

void budget_init(struct budget *budget);
void budget_deinit(struct budget *budget);

/* Call it once, before any share starts. */
void budget_set_limits(struct budget *budget, uint32_t slots, uint32_t processors, uint64_t memory);

void share_init(struct share *share, uint32_t uid);

/*
 * Waits for a slot and for `bytes` of memory; alone, it gets them whatever the amount. A share that
 * runs or is paused keeps the larger of the two amounts. False once it is withdrawn. Call
 * budget_stop either way.
 */
bool budget_start(struct budget *budget, struct share *share, uint64_t bytes);
void budget_stop(struct budget *budget, struct share *share);

/* Gives up a running share's slot until budget_start, unless too many workers are paused already.
 */
void budget_pause(struct budget *budget, struct share *share);

enum memory_verdict {
    MEMORY_FITS,
    MEMORY_CROWDED, /* together they hold too much, and this one most; next time it runs alone */
    MEMORY_EXCEEDED,
};

/* Records what a running worker holds. It must be ended unless that fits. */
enum memory_verdict budget_measure(struct budget *budget, struct share *share, uint64_t bytes);

/* Lets the share wait in this user's name, if that is sooner. */
void budget_lend(struct budget *budget, struct share *share, uint32_t uid);

/* Makes budget_start fail, now and from now on; or lets it succeed again. */
void budget_withdraw(struct budget *budget, struct share *share, bool is_withdrawn);
