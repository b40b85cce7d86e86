/*
 * A job is one question that takes a wait, answered on a thread of its own. Its callers are waiters
 * on a list, and cost no thread. A job whose waiters have all left goes on, but only a few such
 * jobs have a thread at a time: the others are put off, and begin again later.
 */
#pragma once

#include "convert/base/error.h"
#include "convert/base/threads.h"
#include "convert/base/waiting.h"
#include "fs/resolve/jobs/budget.h"
#include "fs/resolve/jobs/waiter.h"

enum { MAX_UNATTENDED_JOBS = 32, MAX_PUT_OFF_JOBS = 4096 };

/* Its owner sets the members up to `destroy`, and zeroes the rest. */
struct job {
    uint64_t key; /* equal for equal questions; 0 if it is not to be shared */
    uint32_t uid;
    const char *subject;
    bool is_public;               /* anyone may see its subject */
    struct wait_hooks interest;   /* of the one who runs it: its `progress` may end a wait */
    void (*run)(struct job *job); /* may be called again, if the job was put off meanwhile */
    void (*destroy)(struct job *job);

    struct jobs *jobs;
    struct share share;
    atomic_bool is_waiting;   /* for a server or the scan */
    atomic_bool is_following; /* another job, which holds the claim that this one wants */
    atomic_bool is_called_off;
    atomic_bool was_cut_short; /* a wait ended early for that reason */

    /* The lock of `jobs` guards the rest. */
    TAILQ_ENTRY(job) link;
    LIST_HEAD(, waiter) waiters;
    uint32_t waiter_count;
    double since;
    bool is_unattended, is_put_off;
    uint64_t claim;
    pthread_cond_t woken;
};

struct jobs {
    struct budget *budget;
    struct threads *threads;
    struct wait_hooks progress; /* a command may set this before any job, to show downloads */

    pthread_mutex_t lock;
    TAILQ_HEAD(, job) all; /* oldest first */
    uint32_t unattended;
    _Atomic uint32_t put_off;
    atomic_bool is_closed;
};

void jobs_init(struct jobs *jobs, struct budget *budget, struct threads *threads);

/* Calls every job off, and starts no more. */
void jobs_close(struct jobs *jobs);

/* Takes the job. The waiter joins an earlier one with the same key, or else this one is started. */
void jobs_join(struct jobs *jobs, struct job *job, struct waiter *waiter);

/*
 * True if the waiter was taken off its job's list. If not, it is being finished, or has not joined
 * yet and will be finished as soon as it does.
 */
bool jobs_leave(struct jobs *jobs, struct waiter *waiter);

/* Makes what the calling thread does in between a job. Its `run` and `destroy` are not used. */
void job_begin(struct jobs *jobs, struct job *job);
void job_end(struct job *job);

/*
 * Different questions can need the same conversion. True if the job now holds the claim, which it
 * must release. False after waiting for another job to release it, or once it is called off.
 */
bool job_claim(struct job *job, uint64_t claim);
void job_release_claim(struct job *job);

/* For a wait on a server or the scan, during which the job's slot is free. NULL gives no hooks. */
struct wait_hooks job_wait_hooks(struct job *job);

/* False, with an error, if the job is called off. */
bool job_goes_on(const struct job *job, struct error *error);

/* Calls `visit` for each job, oldest first, under the lock. */
void jobs_visit(struct jobs *jobs, void (*visit)(void *context, const struct job *job),
                void *context);

/* A few words on what the job is doing. It needs the lock. */
const char *job_activity(const struct job *job);
