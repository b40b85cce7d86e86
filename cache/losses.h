/*
 * A *loss* is a result that could not be made again, and is gone though nobody removed it. It is a
 * note until a check has told of it, or its ID is added again. These need write_lock, and leave
 * failures in the connection.
 */
#pragma once

#include "cache/state.h"

/* `build_id` is empty if damage hides it. This one needs no lock. */
void loss_log(const struct cache *cache, const char *build_id, const char *source, const char *why);

/* These three are for inside a transaction. */
void loss_record(struct cache *cache, const char *build_id, const char *source);
void loss_forget(struct cache *cache, const char *build_id);

/* Records the losses that an old file has notes of. */
void losses_inherit(struct cache *cache, const struct salvage *salvage);

/* Records those of the stored results that are losses, before they are removed. */
void losses_record_stored(struct cache *cache, const number_list *numbers);

void losses_visit(struct database *database, cache_loss_visitor *visit, void *context);
void losses_clear(struct cache *cache);
