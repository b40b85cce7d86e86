/* How whoever asked for something takes part in a long wait for it. */
#pragma once

#include "convert/base/common.h"

/* In seconds: how often a wait asks whether it is still wanted. */
#define WAIT_POLL 0.1

/* Each function may be NULL. */
struct wait_hooks {
    void *context;
    void (*begin)(void *context);
    void (*end)(void *context);
    bool (*progress)(void *context, uint64_t done, uint64_t total); /* false gives up */
};

static inline void wait_begin(const struct wait_hooks *hooks)
{
    if (hooks->begin)
        hooks->begin(hooks->context);
}

static inline void wait_end(const struct wait_hooks *hooks)
{
    if (hooks->end)
        hooks->end(hooks->context);
}

/* `done` and `total` are bytes, or 0 where they are unknown. */
static inline bool wait_goes_on(const struct wait_hooks *hooks, uint64_t done, uint64_t total)
{
    return !hooks->progress || hooks->progress(hooks->context, done, total);
}
