/* A result's bytes, as checksummed rows. Failures are left in the connection. */
#pragma once

#include "cache/cache.h"
#include "cache/database.h"

/* The key of the chunk that holds the byte at `offset`. */
int64_t chunk_key(int64_t number, uint64_t offset);

/* Writes the chunk that starts at `offset`. */
void chunk_write(struct database *database, int64_t number, const struct result_facts *facts,
                 uint64_t offset, struct span chunk);

bool chunk_is_sound(const struct result_facts *facts, uint64_t offset, struct span chunk,
                    int64_t stored_checksum);

/*
 * False if a chunk is missing or damaged. With no `data`, it only checks. A chunk that is missing
 * from a result that has a row may be hidden by damage elsewhere, so it marks the database.
 */
bool chunks_read(struct database *database, int64_t number, const struct result_facts *facts,
                 uint8_t *data, size_t size, uint64_t offset);

/* Deletes at most `limit` chunks, and gives how many. */
size_t chunks_delete(struct database *database, int64_t number, size_t limit);
#define ALL_CHUNKS ((size_t)INT32_MAX)
