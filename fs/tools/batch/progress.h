/* A bar on standard error, drawn only on a terminal and only once work has taken a while. */
#pragma once

#include "convert/base/waiting.h"

#include <pthread.h>

struct progress {
    pthread_mutex_t lock;
    bool is_wanted, is_drawn;
    double next_draw;
    size_t done, failed, total;
};

void progress_init(struct progress *progress, size_t total, bool is_quiet);

/* Hooks that show a download's progress. */
struct wait_hooks progress_hooks(struct progress *progress);

/* Clears the bar and holds it off, so that the calling thread can print. */
void progress_pause(struct progress *progress);

/* Ends the pause, counting one input as finished. */
void progress_count(struct progress *progress, bool succeeded);

/* Clears the bar for good. */
void progress_deinit(struct progress *progress);
