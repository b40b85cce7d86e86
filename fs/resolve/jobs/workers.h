/* Starts workers and speaks to them. Nothing that they say is trusted. */
#pragma once

#include "fs/resolve/common/settings.h"
#include "fs/resolve/jobs/jobs.h"
#include "fs/resolve/worker/protocol.h"

#include <sys/queue.h>

struct workers {
    const struct service_settings *settings;
    struct budget *budget;
    int program; /* held open, so that an upgrade cannot pair this daemon with another worker */
    pthread_mutex_t lock;
    LIST_HEAD(, worker) live;
    bool is_closed;
};

/* Call workers_deinit even if it fails. */
bool workers_init(struct workers *workers, const struct service_settings *settings,
                  struct budget *budget, struct error *error);
void workers_deinit(struct workers *workers);

/* Kills them all, and starts no more. */
void workers_close(struct workers *workers);

/* Collects ended children that are not workers, as the first process of a container must. */
void workers_reap_strays(struct workers *workers);

struct work {
    struct work_order order; /* its input's descriptor stays the caller's */
    int base;                /* as worker/protocol.h says, or -1; it stays the caller's too */
    companion_finder *find;
    void *find_context;
    struct wait_hooks interest; /* its `progress` may end the worker */
    struct job *job; /* whose share of the budget it runs in; NULL to run outside the budget */

    /* What comes of it. Call work_deinit whatever happens. */
    int output;
    uint64_t size, digest;
    uint32_t quality;
    json_t *report;
    double seconds;       /* from when it got its slot */
    bool was_crowded_out; /* of memory by other workers, so it is worth trying again */
};

void work_init(struct work *work, enum work_kind kind, int input, const char *path);
void work_deinit(struct work *work);

/* Waits for a slot, unless there is no job. Time spent in `find` does not count towards the limit.
 */
bool workers_run(struct workers *workers, struct work *work, struct error *error);
