/*
 * Connections that outlive their requests. libcurl cannot share connections between threads that
 * run at once, so a thread borrows a multi handle with all that it holds. TLS sessions and
 * resolved names can be shared under locks, and are.
 */
#pragma once

#include "discovery/net/libcurl.h"

#include <pthread.h>

enum { MAX_IDLE_HANDLES = 8 };

struct idle_handle {
    CURLM *multi;
    double since;
};

struct connections {
    const struct curl_functions *curl;
    CURLSH *share; /* may be NULL, which shares nothing */
    pthread_mutex_t share_locks[CURL_LOCK_DATA_LAST];
    pthread_mutex_t lock;
    struct idle_handle idle[MAX_IDLE_HANDLES]; /* oldest first */
    size_t idle_count;
};

void connections_init(struct connections *connections, const struct curl_functions *curl);
void connections_deinit(struct connections *connections);

/* NULL if memory ran out. It is given back with no transfer in it. */
CURLM *connections_borrow(struct connections *connections);
void connections_give_back(struct connections *connections, CURLM *multi);

/* Closes those that have long been idle. */
void connections_expire(struct connections *connections);
