/* Gets the files of IDs for a request, and waits for them only while its client does. */
#pragma once

#include "fs/http/api.h"
#include "fs/resolve/wishes/wish.h"

/* The most IDs that one request may ask about. */
enum { MAX_REQUEST_MODULES = 4096 };

/* Set the ID and the kind, and zero the rest. */
struct wanted {
    struct wish_waiter waiter;
    struct build_id id;
    enum entry_kind kind;
    bool is_unrecorded; /* a miss is not news */
    bool
        takes_any_job; /* also one that began before the request, which a client that polls needs */

    struct outcome outcome; /* it has a result, or else an error and a cause that names no folder */
    char *cause;
    struct waiting *waiting; /* while it does */
};

void wanted_deinit(struct wanted *wanted);

/* Gives each its outcome. False if the exchange does not go on. */
bool await_files(struct api *api, const struct exchange *exchange, struct wanted *list,
                 size_t count, struct error *error);

/*
 * The same for an ID's report, whose record then has all the offsets that can be had. If those may
 * only be lacking for now, the report has an error in place of its result.
 */
bool await_record(struct api *api, const struct exchange *exchange, struct wanted *report,
                  struct image *record, struct error *error);

/* For why an ID has no file, which is no fault of the request. */
enum http_status status_of_lack(enum error_kind kind);
