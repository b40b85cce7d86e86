/* What goes to the store that a fleet shares and when, and how a node keeps in step with it. */
#pragma once

#include "fs/resolve/answer.h"

/* Starts the threads that visit followed IDs. For a mount, once it has its cache. */
void fleet_start(struct resolver *resolver);

/*
 * Notes that a subject was opened, and never waits. If this node writes, an ID's own result is
 * uploaded once its sources have settled, and again when they change. A fetched one is compared
 * with the store's. One that is not new is sent only if the store has no sound file.
 */
void fleet_offer(struct resolver *resolver, const char *subject, struct result *result,
                 bool is_new);

/* The same upload, now. It waits briefly for the sources, and the answer gets what they give. */
bool fleet_upload(const struct query *query, struct answer *answer);

/* Whether fleet_upload passes the result over, though it did not come from the store. */
bool fleet_withholds(const struct resolver *resolver, const struct result *result);

/* Uploads what `cache add` gave, or says why not. There must be a store. */
bool fleet_publish(struct resolver *resolver, struct result *result, struct error *error);

/* Adds to an ID's report the name and checksum that its result has in a store, if it is full. */
void fleet_describe(const struct resolver *resolver, const struct result *result, json_t *report);
