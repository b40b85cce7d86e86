/* The modules that a command has opened, so that each is opened once. */
#pragma once

#include "convert/base/table.h"
#include "fs/symbolize/layout.h"
#include "fs/symbolize/symbols.h"

enum { MAX_MODULES = 4096 };

/* Set `sources`, and zero the rest. */
struct modules {
    struct module_sources sources;
    VECTOR(struct known_module *) known;
    struct table places; /* from the hash of a request to its place in `known`, plus 1 */
};

void modules_deinit(struct modules *modules);

/*
 * The module lives as long as the set, or is NULL. A file that has changed is opened again, and so
 * after a while is one that failed.
 */
struct module *modules_get(struct modules *modules, const struct module_request *request,
                           struct error *error);

/* For one from module_open. It may be NULL. */
void module_close(struct module *module);
