/* What the answers to requests have at hand. */
#pragma once

#include "fs/http/guard.h"
#include "fs/http/shelf.h"
#include "fs/http/wire/listener.h"
#include "fs/http/wire/server.h"

#define DEFAULT_MAX_BODY (8 * GIB)

struct api {
    const struct service_settings *settings;
    struct resolver *resolver;
    struct listen_address address;
    struct guard guard;
    struct shelf shelf;
    struct caller reader, uploader; /* as two users, they take turns at the workers */
    char posted[PATH_MAX];          /* the folder in which uploads arrive */
    struct http_server server;
};

static inline uint64_t max_body(const struct api *api)
{
    return api->settings->listen.max_body ?: DEFAULT_MAX_BODY;
}
