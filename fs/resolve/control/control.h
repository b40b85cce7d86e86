/*
 * What `gsymfs warm` and `gsymfs cache` ask of whoever owns the cache: a mount, through the socket
 * beside the cache file, or else a service in their own process.
 */
#pragma once

#include "convert/report/json.h"
#include "fs/resolve/resolver.h"

enum control_action {
    CONTROL_WARM,
    CONTROL_ADD,
    CONTROL_LIST,
    CONTROL_STATS,
    CONTROL_REMOVE,
    CONTROL_PRUNE,
    CONTROL_CHECK,

    CONTROL_COMPARE, /* a file that goes with an upload, and is not converted */
    CONTROL_ACTION_COUNT
};

/* A command may meet the mount of another release, so raise this when the layout changes. */
enum { CONTROL_VERSION = 3 };

struct control_request {
    uint32_t version;
    uint32_t action;
    uint64_t size;
    double age; /* of the uploads to prune, in seconds; negative for none */
    uint32_t pin, is_dry_run;
    uint32_t publishes; /* an add also sends its result to the store */
    struct slice_selector slice;
    char subject[PATH_MAX]; /* an ID, an absolute path, or empty */
    char origin[PATH_MAX];  /* for an upload from a temporary file: where that came from */
    char binary[PATH_MAX];  /* for an upload of a debug file: its binary */
};

/* For an identified caller. Appends lines of JSON: any entries, and then {"outcome": ...}, which
 * has "error" if it failed. */
void control_handle(struct resolver *resolver, const struct caller *caller,
                    const struct control_request *request, struct buffer *reply);

/* Only the outcome of a warm, an add or a compare, or NULL. `posted_in` is as in a query. */
json_t *control_make(struct resolver *resolver, const struct caller *caller,
                     const struct control_request *request, const char *posted_in,
                     struct error *error);
