/* How long work shows that it goes on, to somebody who would otherwise give up on it. */
#pragma once

#include "convert/base/system.h"

/* In seconds. */
#define HEARTBEAT_INTERVAL 0.5

struct heartbeat {
    void (*beat)(void *context); /* may be NULL */
    void *context;
    double next;
};

static inline void heartbeat_tick(struct heartbeat *heartbeat)
{
    if (!heartbeat->beat || clock_seconds() < heartbeat->next)
        return;
    heartbeat->beat(heartbeat->context);
    heartbeat->next = clock_seconds() + HEARTBEAT_INTERVAL;
}
