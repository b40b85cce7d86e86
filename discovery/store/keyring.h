/* Keeps a store's keys fresh. Any thread may use one. */
#pragma once

#include "discovery/store/keys.h"

#include <pthread.h>

struct keyring {
    struct endpoints endpoints; /* as they were at the start */
    pthread_mutex_t renewing;   /* held while a source is asked */
    pthread_mutex_t lock;       /* on what follows */
    struct keys keys;
    time_t asked_at, renew_at;
    time_t pause;         /* after the last renewal, if it failed */
    struct error failure; /* of the last renewal */
};

void keyring_init(struct keyring *ring, const struct endpoints *endpoints);

/*
 * Gives keys that have not expired, or none if no source is set up. `error` tells of a failed
 * renewal even when the keys from before still serve.
 */
bool keyring_get(struct keyring *ring, const char *region, struct keys *keys, struct error *error);

/* The store has refused the keys, so they are renewed early. */
void keyring_doubt(struct keyring *ring);
