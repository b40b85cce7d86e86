/*
 * Result numbers, and orphans. A number is given once while the cache is open, to stored and
 * unstored results alike. An *orphan* is a number that has chunks but no row: a result that is half
 * written, or removed. Its chunks stay for as long as the result is held.
 */
#pragma once

#include "cache/state.h"

/* Needs `lock`. */
int64_t numbers_next(struct cache *cache);

/* Makes later numbers higher than this one. */
void numbers_skip_to(struct cache *cache, int64_t number);

/* Makes later numbers higher than any in this database, and gives its highest. */
int64_t numbers_continue_after(struct cache *cache, struct database *database);

/* The functions below need write_lock, and leave failures in the writer's connection. */

/* Renumbers what another process stored above `last_known`, since this one may have used those. */
void numbers_adopt(struct cache *cache, int64_t last_known);

/* Inside a transaction, deletes an orphan unless it is held. */
void orphan_delete(struct cache *cache, int64_t number);

/* Deletes every orphan that is not held. */
void orphans_sweep(struct cache *cache);
