/* A server's address and its health. Any thread may use one. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

#include <pthread.h>

enum reply { REPLY_HIT, REPLY_MISS, REPLY_FAILURE, REPLY_SILENCE, REPLY_COUNT };

struct server_health {
    uint64_t replies[REPLY_COUNT];
    uint32_t silences; /* in a row */
    double retry_at;
    bool may_be_slow; /* only requests with a fallback gave up on it, so the others still ask */
};

struct server {
    char *base;  /* with no trailing slash and no query */
    char *query; /* empty, or from its "?" on */
    char *label; /* `base` without a user name or password, fit to be shown */
    pthread_mutex_t lock;
    struct server_health health;
    _Atomic uint32_t requests; /* under way */
};

/* Takes an http, https or file URL; one with no scheme is http. Call server_deinit even if it
 * fails. */
bool server_init(struct server *server, struct text url, struct error *error);
void server_deinit(struct server *server);

struct server_health server_health(struct server *server);

/* A silence, which took `seconds` to establish, makes the server be left alone for a while. */
void server_record(struct server *server, enum reply reply, double seconds, bool was_hasty);

/* The length of a URL's scheme, host and port. */
size_t url_origin_size(const char *url);
