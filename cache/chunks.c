#include "cache/chunks.h"

#include "cache/schema.h"

#include <xxhash.h>

int64_t chunk_key(int64_t number, uint64_t offset)
{
    return (int64_t)((uint64_t)number << CHUNK_KEY_BITS | offset / CHUNK_SIZE);
}

/* The seed ties a chunk to its place in its result. */
static int64_t checksum(struct span chunk, const struct result_facts *facts, uint64_t offset)
{
    return (int64_t)XXH3_64bits_withSeed(chunk.data, chunk.size,
                                         facts->digest + facts->size + offset);
}

bool chunk_is_sound(const struct result_facts *facts, uint64_t offset, struct span chunk,
                    int64_t stored_checksum)
{
    return chunk.size == MIN(facts->size - offset, CHUNK_SIZE) &&
           checksum(chunk, facts, offset) == stored_checksum;
}

void chunk_write(struct database *database, int64_t number, const struct result_facts *facts,
                 uint64_t offset, struct span chunk)
{
    execute(database, "INSERT OR REPLACE INTO chunks VALUES (?, ?, ?)", "iib",
            chunk_key(number, offset), checksum(chunk, facts, offset), chunk);
}

bool chunks_read(struct database *database, int64_t number, const struct result_facts *facts,
                 uint8_t *data, size_t size, uint64_t offset)
{
    for (const uint64_t end = offset + size; offset < end;) {
        const uint64_t start = offset - offset % CHUNK_SIZE;
        CLEANUP(query_end)
        sqlite3_stmt *row = query(database, "SELECT checksum, data FROM chunks WHERE key = ?", "i",
                                  chunk_key(number, start));
        if (!query_next(database, row)) {
            if (execute(database, "SELECT 1 FROM results WHERE number = ? AND digest = ?", "ii",
                        number, (int64_t)facts->digest))
                database_fail(database, SQLITE_CORRUPT);
            return false;
        }
        const struct span chunk = column_bytes(row, 1);
        if (!chunk_is_sound(facts, start, chunk, sqlite.sqlite3_column_int64(row, 0)))
            return false;
        const size_t part = MIN(end, start + chunk.size) - offset;
        if (data)
            data = mempcpy(data, chunk.data + (offset - start), part);
        offset += part;
    }
    return true;
}

size_t chunks_delete(struct database *database, int64_t number, size_t limit)
{
    execute(database,
            "DELETE FROM chunks WHERE key IN (SELECT key FROM chunks WHERE key >= ? AND key < ? "
            "LIMIT ?)",
            "iii", chunk_key(number, 0), chunk_key(number + 1, 0), (int64_t)limit);
    return database->code == SQLITE_OK ? (size_t)sqlite.sqlite3_changes(database->connection) : 0;
}
