/* The cache's format, and the way from each released format to the next. */
#pragma once

#include "cache/database.h"

/* Chunk `n` of a result has the key `result << CHUNK_KEY_BITS | n`. */
enum { CHUNK_SIZE = 64 * 1024, CHUNK_KEY_BITS = 24 };

/* How readily a result is evicted. */
enum standing {
    STANDING_STALE = 0, /* a path's, whose source is gone */
    STANDING_ORDINARY = 1,
    STANDING_PRECIOUS = 2, /* an ID's, which cannot be made again */
    STANDING_PINNED = 3,
};

enum schema_state { SCHEMA_CURRENT, SCHEMA_OLDER, SCHEMA_NEWER, SCHEMA_FOREIGN };

/* Writes nothing. An empty database is older. */
enum schema_state schema_inspect(struct database *database);

/* Creates the tables, or migrates them. */
bool schema_upgrade(struct database *database);
