/* Carrying the old files' results into the file in use. All of this needs write_lock. */
#pragma once

#include "cache/state.h"

/*
 * Does errands for a moment, and ends the rescue after the last. The cache must be writable.
 * False if those that are left cannot be done for now.
 */
bool rescue_go_on(struct cache *cache, struct error *error);

/* Makes it last that an operator has removed results that wait. Failures are left in the writer. */
void rescue_note_removals(struct cache *cache);

/* Whether something that cannot be made again would go with this process and its keeper. */
bool rescue_is_at_risk(struct cache *cache);

/*
 * Saves the old files that have no name for the next process, and closes the rescue. False if one
 * cannot be saved; its losses are then logged.
 */
bool rescue_put_off(struct cache *cache, struct heartbeat *heartbeat);

/* Lets go of the results and the old files, for the next process to go on with. */
void rescue_close(struct cache *cache);
