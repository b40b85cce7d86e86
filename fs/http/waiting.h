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

    struct outcome outcome; /* it has a result, or else an error and a cause that names no folder */
    char *cause;
    struct waiting *waiting; /* while it does */
};

void wanted_deinit(struct wanted *wanted);

/* Gives each its outcome. False if the exchange does not go on. */
bool await_files(struct api *api, const struct exchange *exchange, struct wanted *list,
                 size_t count, struct error *error);

/* The same, for an ID's record with all the offsets that can be had. It also fails if the ID does.
 */
bool await_record(struct api *api, const struct exchange *exchange, const struct build_id *id,
                  struct image *record, struct error *error);

/* For why an ID has no file, which is no fault of the request. */
enum http_status status_of_lack(enum error_kind kind);
