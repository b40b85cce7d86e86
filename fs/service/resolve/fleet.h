/* The tier that a fleet shares: finished results of IDs, in a remote store. */
#pragma once

#include "fs/service/resolve/answer.h"

/* If the store has a sound result of that revision for the ID, publishes it and makes it the
 * answer's. */
bool fleet_fetch(const struct query *query, const struct build_id *id, uint32_t revision,
                 const struct search_query *search, struct search_outcome *outcome,
                 struct answer *answer);

/* A new reference to the facts that the store has beside the ID's file, or NULL. It may wait. */
json_t *fleet_fetch_facts(const struct query *query, const struct build_id *id, uint32_t revision);

/*
 * Uploads the result that an ID gave, if this node writes and the result may be shared. One that
 * is not new is sent only if the store has no sound file.
 */
bool fleet_upload(struct resolver *resolver, struct result *result, bool is_new,
                  struct error *error);

/* The same in the background, unless it was done lately. */
void fleet_offer(struct resolver *resolver, struct result *result, bool is_new);

/* Whether fleet_upload passes the result over, though it did not come from the store. */
bool fleet_withholds(const struct resolver *resolver, const struct result *result);

/* Uploads what `cache add` gave, or says why not. There must be a store. */
bool fleet_publish(struct resolver *resolver, struct result *result, struct error *error);

/* Adds to an ID's report the name and checksum that its result has in a store, if it is full. */
void fleet_describe(const struct resolver *resolver, const struct result *result, json_t *report);
