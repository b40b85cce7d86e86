/* Notes: small things that are kept from one run to the next. The size limit is one. */
#pragma once

#include "cache/state.h"

/* Settles settings.size_limit, and remembers it. For when no other thread exists yet. */
void notes_settle_limit(struct cache *cache);

/* Needs write_lock. */
void notes_save_limit(struct cache *cache);

/* Inside a transaction, copies a note from the old files unless there is a newer one. */
void notes_carry(struct cache *cache, const char *build_id);

/* Fails for a size that no cache could keep to. */
bool check_cache_size(uint64_t size, struct error *error);
