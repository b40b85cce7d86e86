/* The thread that stores results and tidies the file, so that no reader waits for either. */
#pragma once

#include "cache/state.h"

/* Needs `lock`. Asks the thread to bring the database up to date with the result. */
void writer_request(struct result *result);

/* Needs `lock`. Has the thread look at the file, and go on with a rescue that waits. */
void writer_hurry_rescue(struct cache *cache);

bool writer_start(struct cache *cache);

/* Ends the thread, and drops what it has not stored. */
void writer_stop(struct cache *cache);
