/* What an operator's commands share. */
#pragma once

#include "cache/state.h"

/* Each waits for the writer and takes write_lock. This one gives the lock back if it fails. */
bool begin_changing(struct cache *cache, struct error *error);

/* Gives the writer's connection if there is one, so that a long look delays no reader. */
struct database *begin_looking(struct cache *cache);

/* Gives write_lock back. False if a query has failed. */
bool end_upkeep(struct cache *cache, struct database *database, struct error *error);

/* An entry, and the result's number. */
typedef void numbered_visitor(void *context, int64_t number, const struct cache_entry *entry);

/* Visits the stored results of an ID, or all for NULL. */
void visit_stored(struct cache *cache, struct database *database, const char *build_id,
                  numbered_visitor *visit, void *context);

/* For a result that has no row. Needs `lock`. */
struct cache_entry entry_of_result(const struct result *result);
