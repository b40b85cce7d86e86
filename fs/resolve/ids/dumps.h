/* Has a worker unwind a dump, and finds the binaries that it asks for by their IDs. */
#pragma once

#include "convert/unwind/stacks.h"
#include "fs/resolve/answer.h"

struct dump_request {
    int input; /* a regular file */
    const char *name;
    bool wants_stacks; /* and not only the modules */
    bool may_meet_zip; /* among the files that are suggested */

    /*
     * Appends the files to try before the sources, for a module with this path and ID. Both come
     * from the dump. Only a binary that may have that ID is then used.
     */
    void (*suggest)(void *context, const char *path, const struct build_id *id, string_list *files);
    void *context;
};

/* Fills in empty stacks. Call stacks_deinit even if it fails. `trouble` tells of a file that could
 * not be had for now. */
bool read_stacks(const struct query *query, const struct dump_request *request,
                 struct stacks *stacks, struct error *trouble, struct error *error);
