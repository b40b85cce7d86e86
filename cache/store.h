/* Writing one result. All of this needs write_lock. */
#pragma once

#include "cache/state.h"

/* What is asked for a result, besides having a row. */
struct order {
    bool needs_chunks, wants_id, wants_pin;
};

/* Makes room and carries out the order. What an ID had is lost only if this succeeds. */
bool store_result(struct result *result, struct order order, struct error *error);

/*
 * Inside a transaction, gives a stored result its ID unless the database has a better one for it.
 * `pin` pins whichever has the ID then. True if this one does.
 */
bool store_id(struct cache *cache, int64_t number, const struct result_facts *facts, bool pin);

/* Inside a transaction, writes the chunk at `offset`. It commits now and then, for a short log. */
void store_chunk(struct cache *cache, int64_t number, const struct result_facts *facts,
                 uint64_t offset, struct span chunk);
