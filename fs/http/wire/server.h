/* An HTTP server with a thread for each connection, so that a request may simply wait. */
#pragma once

#include "fs/http/wire/exchange.h"
#include "fs/http/wire/places.h"

struct router {
    void *context;

    /* Once the headers have come. It gives a reply, or else may set the body's limit and file. */
    void (*begin)(void *context, struct exchange *exchange);
    /* Once the body has come. It gives a reply. */
    void (*answer)(void *context, struct exchange *exchange);
    /* Every second. */
    void (*tidy)(void *context);
};

/* Set the first two and the limits of the next two, and zero the rest. */
struct http_server {
    int listener;
    struct router router;
    struct places places;
    struct commons commons;

    _Atomic uint64_t replies[HTTP_STATUS_END];
    atomic_bool is_stopping;
    struct MHD_Daemon *daemon;
    pthread_t sweeper;
    pthread_cond_t ended; /* it goes with the places' lock, as does the next */
    bool has_ended;
};

/* The library must be loaded. */
bool http_server_start(struct http_server *server, struct error *error);

/*
 * Takes no more connections, and lets requests go on until clock_seconds() reaches `deadline`.
 * Those that are still waiting then get 503. Only if it is true has every thread ended.
 */
bool http_server_stop(struct http_server *server, double deadline);
