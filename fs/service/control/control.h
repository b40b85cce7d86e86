/*
 * What `gsymfs warm` and `gsymfs cache` ask of whoever owns the cache: a mount, through the socket
 * beside the cache file, or else a service in their own process.
 */
#pragma once

#include "fs/service/resolve/resolver.h"

enum control_action {
    CONTROL_WARM,
    CONTROL_ADD,
    CONTROL_LIST,
    CONTROL_STATS,
    CONTROL_REMOVE,
    CONTROL_PRUNE,
    CONTROL_CHECK,
    CONTROL_PUBLISH, /* an add that also uploads; not a flag, so that older mounts refuse it */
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

    /* For an upload from a temporary file: where that came from. Older mounts know no such field.
     */
    char origin[PATH_MAX];

    /* For an upload of a debug file: its binary. An older mount takes the debug file alone. */
    char binary[PATH_MAX];
};

/* For an identified caller. Appends lines of JSON: any entries, and then {"outcome": ...}, which
 * has "error" if it failed. */
void control_handle(struct resolver *resolver, const struct caller *caller,
                    const struct control_request *request, struct buffer *reply);
