/*
 * The start of a rescue. Each result of an old file comes into memory, where it is found and read
 * as any other, and gets an *errand* that is to carry it into the new file. An errand that is done
 * leaves a note there, so that no later process does it again or undoes a removal.
 * All of this needs write_lock.
 */
#pragma once

#include "cache/state.h"

/* For when the file in use has become an old one. The readers must be paused. */
void errands_add_held(struct cache *cache);

/*
 * Makes the errands of the old files that have none yet, and settles which result each ID gives.
 * `database` is the file in use now, and keeps any failure. The readers must be paused.
 */
void errands_take_up(struct cache *cache, struct database *database);

/* For a result with no row, which the process before had open. Needs `lock`. */
void errand_add_orphan(struct result *result);

/* Makes the result's ID lead to it, unless `database` or memory has a better one. False if
 * `database` has. */
bool errand_offer_id(const struct errand *errand, struct database *database);

/* These are for inside a transaction. */
void errand_note(struct cache *cache, const struct errand *errand);
void errands_clear_notes(struct cache *cache);

/* Lets go of its result. */
void errand_end(struct errand *errand);

/* Marks a result whose bytes the old files do not have whole. It takes `lock`. */
void lose_in_old_file(struct result *result);
