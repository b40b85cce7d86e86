/* A result's bytes, as checksummed rows. */
#include "cache/state.h"

#include "convert/base/system.h"

#include <xxhash.h>

/* A commit for each batch keeps the log short. */
enum { CHUNKS_IN_BATCH = 256 };

static int64_t chunk_key(int64_t number, uint64_t offset)
{
    return (int64_t)((uint64_t)number << CHUNK_KEY_BITS | offset / CHUNK_SIZE);
}

/* The seed ties a chunk to its place in its result. */
static int64_t checksum(struct span chunk, const struct result_facts *facts, uint64_t offset)
{
    return (int64_t)XXH3_64bits_withSeed(chunk.data, chunk.size,
                                         facts->digest + facts->size + offset);
}

void write_chunks(const struct result *result)
{
    struct database *writer = &result->cache->writer;
    const struct result_facts *facts = &result->facts;
    uint8_t data[CHUNK_SIZE];
    execute(writer, "INSERT OR IGNORE INTO orphans VALUES (?)", "i", result->number);
    for (uint64_t offset = 0; offset < facts->size && writer->code == SQLITE_OK;
         offset += CHUNK_SIZE) {
        const struct span chunk = {data, MIN(facts->size - offset, CHUNK_SIZE)};
        if (offset && offset % (CHUNKS_IN_BATCH * CHUNK_SIZE) == 0)
            database_script(writer, "COMMIT; BEGIN IMMEDIATE");
        if (!read_all_at(result->spool, data, chunk.size, offset))
            writer->code = SQLITE_IOERR;
        execute(writer, "INSERT OR REPLACE INTO chunks VALUES (?, ?, ?)", "iib",
                chunk_key(result->number, offset), checksum(chunk, facts, offset), chunk);
    }
}

void delete_chunks(struct cache *cache, int64_t number)
{
    execute(&cache->writer, "DELETE FROM chunks WHERE key >= ? AND key < ?", "ii",
            chunk_key(number, 0), chunk_key(number + 1, 0));
    execute(&cache->writer, "DELETE FROM orphans WHERE result = ?", "i", number);
}

bool read_chunks(struct database *database, int64_t number, const struct result_facts *facts,
                 uint8_t *data, size_t size, uint64_t offset)
{
    for (const uint64_t end = offset + size; offset < end;) {
        const uint64_t start = offset - offset % CHUNK_SIZE;
        CLEANUP(query_end)
        sqlite3_stmt *row = query(database, "SELECT checksum, data FROM chunks WHERE key = ?", "i",
                                  chunk_key(number, start));
        if (!query_next(database, row))
            return false;
        const struct span chunk = column_bytes(row, 1);
        if (chunk.size != MIN(facts->size - start, CHUNK_SIZE) ||
            checksum(chunk, facts, start) != sqlite3_column_int64(row, 0))
            return false;
        const size_t part = MIN(end, start + chunk.size) - offset;
        if (data)
            data = mempcpy(data, chunk.data + (offset - start), part);
        offset += part;
    }
    return true;
}

static void condemn(struct result *result)
{
    struct cache *cache = result->cache;
    pthread_mutex_lock(&cache->lock);
    const bool is_news = !result->is_removed;
    result->is_removed = true;
    if (is_news && vector_push(&cache->doomed, result->number))
        pthread_cond_signal(&cache->has_work);
    pthread_mutex_unlock(&cache->lock);
    cache->damaged += is_news;
    if (is_news)
        cache_log(cache, "%s: its cached result is damaged, and is dropped", result->facts.source);
}

bool result_read(struct result *result, void *data, size_t size, uint64_t offset,
                 struct error *error)
{
    struct cache *cache = result->cache;
    pthread_rwlock_rdlock(&result->spool_lock);
    const bool is_spooled = result->spool >= 0;
    const bool is_read = is_spooled && (read_all_at(result->spool, data, size, offset) ||
                                        fail_errno(error, "cannot read a result"));
    pthread_rwlock_unlock(&result->spool_lock);
    if (is_spooled)
        return is_read;
    pthread_mutex_lock(&cache->read_lock);
    const bool is_sound =
        read_chunks(&cache->reader, result->number, &result->facts, data, size, offset);
    if (!end_reading(cache, error) && error->kind != ERROR_DAMAGED)
        return false;
    if (!is_sound)
        condemn(result);
    return is_sound || fail(error, ERROR_DAMAGED, "the cached result is damaged");
}
