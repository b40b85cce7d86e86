/*
 * Carrying results from a database that is damaged or deleted into the writer's. Only what still
 * verifies is carried, under the number that it had. All of this needs write_lock.
 */
#pragma once

#include "cache/state.h"

/* Carries uploads, pinned results and others that cannot be made again. Gives how many. */
size_t rescue_irreplaceable(struct cache *cache, struct database *old);

/* Keeps held results readable, and makes memory forget the rest. The readers must be paused. */
void rescue_held(struct cache *cache, struct database *old);
