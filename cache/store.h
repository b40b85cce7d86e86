/* Writing one result. All of this needs write_lock. */
#pragma once

#include "cache/state.h"

/*
 * Brings the database up to date with the result: its bytes, row, ID and rank. What an ID had is
 * lost only if this succeeds. Others are evicted for it, unless it comes from an old file.
 * ERROR_DAMAGED if that file lacks its bytes, or the writer's is damaged.
 */
bool store_result(struct result *result, struct error *error);

/* For a result of an old file, whose ID has a better result here. It is removed. */
bool store_rank_for_successor(struct result *result, struct error *error);

/* Whether it fits with no eviction. */
bool store_fits_limit(struct result *result);
