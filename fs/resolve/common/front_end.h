/* A front end that a process runs on its resolver, as a mount does with --listen. */
#pragma once

#include "fs/resolve/common/settings.h"

struct resolver;

/* How a process stands to others that have the same settings. */
enum succession {
    SUCCESSION_NONE,
    SUCCESSION_FIRST, /* none is at work now, and the next may begin before this one has ended */
    SUCCESSION_NEXT,  /* it is that next one */
};

struct front_end {
    /* Does all that can fail for a mistake in the settings, and gives a handle or NULL. */
    void *(*create)(const struct service_settings *settings, enum succession succession,
                    struct error *error);
    bool (*start)(void *handle, struct resolver *resolver, struct error *error);

    /* Lets its work go on until the deadline. Only if that has ended may `destroy` follow. */
    bool (*stop)(void *handle, double deadline);
    void (*destroy)(void *handle);
};
