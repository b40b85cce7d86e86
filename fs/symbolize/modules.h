/* The modules that a command has open: one for each ID or file, and only those used lately. */
#pragma once

#include "convert/base/table.h"
#include "fs/symbolize/archives.h"
#include "fs/symbolize/layout.h"
#include "fs/symbolize/symbols.h"

/* Set the guest's settings and `holding`, and zero the rest. */
struct modules {
    struct guest guest;
    enum gsym_holding holding;
    VECTOR(struct known_module *) known;
    struct table places; /* from a key to its place in `known`, plus 1 */
    struct archives archives;
    size_t tidied_count, calls_since_tidying;
    uint64_t uses;
    uint64_t failures;   /* of first tries, so that a caller can tell of each once */
    uint32_t generation; /* it changes when a module's strings go */
};

void modules_deinit(struct modules *modules);

/*
 * The module lives until modules_tidy, or is NULL. A file that has changed is another module. One
 * that failed, or that lacks lines, is tried again after a while.
 */
struct module *modules_get(struct modules *modules, const struct module_request *request,
                           struct error *error);

/*
 * The same for a module that is to live as long as the set, and to stay the same build. `held` is
 * what the last such call gave, or NULL.
 */
struct module *modules_hold(struct modules *modules, const struct module_request *request,
                            struct module *held, struct error *error);

/* modules_get, for the library that holds an offset in an archive. It says where that lies. */
struct module *modules_get_member(struct modules *modules, const char *path, uint64_t offset,
                                  struct archive_member *member, struct error *error);

/* Call it between questions, and before waiting for the next. It may close modules. */
void modules_tidy(struct modules *modules);
