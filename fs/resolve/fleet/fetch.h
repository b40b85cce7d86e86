/* Takes results from the fleet's store. */
#pragma once

#include "fs/resolve/answer.h"

/*
 * In seconds: for how long a replica believes that the store lacks a file. An upload is
 * acknowledged that much later, so that every replica then serves it.
 */
#define REPLICA_MISS_TIME 1.0

/* If the store has a sound result of that revision for the ID, publishes it and makes it the
 * answer's. */
bool fleet_fetch(const struct query *query, const struct build_id *id, uint32_t revision,
                 const struct search_query *search, struct search_outcome *outcome,
                 struct answer *answer);

/* Gives an ID what was just sent to the store, as if it had been fetched from there. */
void fleet_keep_sent(struct resolver *resolver, const struct build_id *id, struct result *sent);

/* A new reference to the facts that the store has beside the ID's file, or NULL. It may wait. */
json_t *fleet_fetch_facts(const struct query *query, const struct build_id *id, uint32_t revision,
                          struct error *trouble);

/*
 * If the store has replaced the file that `fetched` came from, the new one takes the ID. A file
 * that is missing or unsound changes nothing. False if the store is to be asked again.
 */
bool fleet_fetch_successor(const struct query *query, const struct build_id *id,
                           struct result *fetched);
