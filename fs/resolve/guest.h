/*
 * The resolver of a command or of the library: a guest, as common/settings.h describes it. It
 * starts when it is first asked, and is for one thread.
 */
#pragma once

#include "fs/resolve/answer.h"
#include "fs/resolve/ids/dumps.h"

/*
 * A server that lends its resolver for one request. Its guest is given IDs only, and errors that
 * name none of the server's folders.
 */
struct host {
    struct resolver *resolver;
    const struct caller *caller;
    struct wait_hooks interest; /* its context is that of the next three as well */

    /* Gives an ID's answer a result that has a descriptor. */
    bool (*lend)(void *context, const struct build_id *id, struct answer *answer);
    /* Replaces an ID's record with all that can be learned of it. */
    void (*describe)(void *context, const struct build_id *id, struct image *record);
    /* Is told why the guest goes on without something. The error may have no kind. */
    void (*hear)(void *context, const struct error *error);
};

/* Set the settings or the host, and the third. Zero the rest. */
struct guest {
    struct service_settings *settings;
    const struct host *host;
    bool stubs_suffice; /* for a module, in a command that explains the misses of such a one */
    struct resolver *resolver;
    struct caller caller;
    char owner[64];
    bool is_cache_named, is_busy;
};

/* Stores its new results. It may be asked again afterwards. */
void guest_close(struct guest *guest);

/* For before a wait for input: it keeps no download or file of the cache open. */
void guest_rest(struct guest *guest);

/*
 * resolve, for the query's subject, slice and wish for tables. The answer has its image, and its
 * result is also in `bytes`, unless it is borrowed or lent. Call answer_deinit whether or not it
 * succeeds.
 */
bool guest_resolve(struct guest *guest, struct query query, struct answer *answer,
                   struct buffer *bytes);

/* What a worker finds in a zip. */
bool guest_list_packed(struct guest *guest, const struct found *file, slice_list *slices,
                       member_place_list *places, struct error *error);

/* Looks everywhere for the file offsets that the record of an ID's GSYM file lacks. */
void guest_seek_offsets(struct guest *guest, const struct build_id *id, struct image *record,
                        struct span gsym);

/* read_stacks, as in ids/dumps.h. */
bool guest_read_stacks(struct guest *guest, const struct dump_request *request,
                       struct stacks *stacks, struct error *error);
