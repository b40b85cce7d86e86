/*
 * What `gsymfs warm` and `gsymfs cache` ask of whoever owns the cache: a mount, through the socket
 * beside the cache file, or else a service in their own process.
 */
#pragma once

#include "fs/service/service.h"

enum control_action {
    CONTROL_WARM,
    CONTROL_ADD,
    CONTROL_LIST,
    CONTROL_STATS,
    CONTROL_REMOVE,
    CONTROL_PRUNE,
    CONTROL_CHECK,
    CONTROL_ACTION_COUNT
};

/* A command may meet the mount of another release, so raise this when the layout changes. */
enum { CONTROL_VERSION = 1 };

struct control_request {
    uint32_t version;
    uint32_t action;
    uint64_t size;
    uint32_t pin;
    struct slice_selector slice;
    char subject[PATH_MAX]; /* an ID, an absolute path, or empty */
};

/* Appends lines of JSON: any entries, and then {"outcome": ...}, which has "error" if it failed. */
void control_handle(struct service *service, struct caller *caller,
                    const struct control_request *request, struct buffer *reply);

/* Serves the socket to root and to this process's user, until it is closed. */
struct control_socket;
struct control_socket *control_listen(struct service *service, struct error *error);
void control_close(struct control_socket *control);

/* Fails with ERROR_NOT_FOUND if no mount is listening. A NULL request only finds that out. */
bool control_send(const char *cache, const struct control_request *request, struct buffer *reply,
                  struct error *error);
