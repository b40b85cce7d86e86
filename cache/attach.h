/* Getting a usable database out of whatever is at the cache's path, at the start and later. */
#pragma once

#include "cache/state.h"

/* Takes ownership and opens the connections, for reading only if need be. */
bool attach_first(struct cache *cache, struct error *error);

/*
 * Needs write_lock. True if the writer has the file that is at the cache's path now. To get there
 * it starts the rescue of a file that is damaged or deleted, makes a new one, takes over one that
 * another process has left, or tries again to write one that it could only read.
 */
bool attach_for_writing(struct cache *cache, struct error *error);

/* Closes the connections and gives up ownership. */
void detach(struct cache *cache);
