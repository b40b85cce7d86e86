/*
 * A *loss* is a result that could not be made again, and is gone though nobody removed it. It is a
 * note until a check has told of it, or its ID is added again. These need write_lock, and leave
 * failures in the connection.
 */
#pragma once

#include "cache/state.h"

/* `build_id` is empty if damage hides it. This one needs no lock. */
void loss_log(const struct cache *cache, const char *build_id, const char *source, const char *why);

/* These three are for inside a transaction. Empty options stand for any. */
void loss_record(struct cache *cache, const struct result_facts *facts);
void loss_forget(struct cache *cache, const char *build_id);

/* Records the losses that an old file has notes of. */
void losses_inherit(struct cache *cache, const struct salvage *salvage);

/*
 * Removes the discarded results, and records those that are losses. What cannot be removed stays on
 * the list, so that it is not served.
 */
void remove_discarded(struct cache *cache);

void losses_visit(struct database *database, cache_loss_visitor *visit, void *context);
void losses_clear(struct cache *cache);
