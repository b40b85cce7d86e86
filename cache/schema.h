/* The cache's format, and the way from each released format to the next. */
#pragma once

#include "cache/database.h"

/* Chunk `n` of a result has the key `result << CHUNK_KEY_BITS | n`. */
enum { CHUNK_SIZE = 64 * 1024, CHUNK_KEY_BITS = 24 };

enum schema_state { SCHEMA_EMPTY, SCHEMA_OLDER, SCHEMA_CURRENT, SCHEMA_NEWER, SCHEMA_FOREIGN };

/* Writes nothing. */
enum schema_state schema_inspect(struct database *database);

/* Fails with ERROR_DENIED for a database that must be left alone. */
bool schema_accept(enum schema_state state, struct error *error);

/* Creates the tables, or migrates them. */
bool schema_upgrade(struct database *database);

/* Lets this connection read an older format as if it were the current one. Writes nothing. */
void schema_adapt(struct database *database);

/* At least what so many bytes take as a result, with their pages' headers and index entries. */
static inline uint64_t with_page_overhead(uint64_t bytes)
{
    return bytes + bytes / 64 + 12 * KIB;
}

/* The empty tables and one small result. */
#define SMALLEST_CACHE (128 * KIB)
