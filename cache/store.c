#include "cache/store.h"

#include "cache/chunks.h"
#include "cache/eviction.h"
#include "cache/memory.h"
#include "cache/numbers.h"
#include "cache/rows.h"
#include "cache/schema.h"
#include "cache/transaction.h"
#include "convert/base/system.h"

#define BATCH_BYTES (16 * MIB)

/* A batch, on top of what SQLite lets gather before it empties the log by itself. */
#define LARGEST_LOG (BATCH_BYTES + 8 * MIB)

static bool is_discarded(struct cache *cache, int64_t number)
{
    pthread_mutex_lock(&cache->lock);
    const bool answer = memory_is_discarded(cache, number);
    pthread_mutex_unlock(&cache->lock);
    return answer;
}

static void replace(struct cache *cache, int64_t number)
{
    transaction_remove(cache, number, REMOVAL_REPLACED);
    orphan_delete(cache, number);
}

bool store_id(struct cache *cache, int64_t number, const struct result_facts *facts, bool pin)
{
    struct database *writer = &cache->writer;
    struct row row = row_of_id(writer, facts->build_id, facts->options);
    const int64_t earlier = row.number;
    const bool earlier_wins = row.state == ROW_SOUND && facts_are_better(&row.facts, facts) &&
                              !is_discarded(cache, earlier);
    row_end(&row);
    const int64_t winner = earlier_wins ? earlier : number;
    const int64_t earlier_rank =
        execute(writer, "SELECT standing FROM uses WHERE result = ?", "i", earlier);
    if (pin || earlier_rank == RANK_PINNED)
        execute(writer, "UPDATE uses SET standing = ? WHERE result = ?", "ii", (int64_t)RANK_PINNED,
                winner);
    if (winner == earlier)
        return winner == number;
    if (earlier)
        replace(cache, earlier);
    execute(writer, "UPDATE uses SET standing = ? WHERE result = ? AND standing = ?", "iii",
            (int64_t)RANK_IRREPLACEABLE, number, (int64_t)RANK_SOURCE_GONE);
    execute(writer,
            "INSERT OR REPLACE INTO ids SELECT build_id, options, number, checksum FROM results "
            "WHERE number = ?",
            "i", number);
    return true;
}

void store_chunk(struct cache *cache, int64_t number, const struct result_facts *facts,
                 uint64_t offset, struct span chunk)
{
    if (offset == 0)
        execute(&cache->writer, "INSERT OR IGNORE INTO orphans VALUES (?)", "i", number);
    else if (offset % BATCH_BYTES == 0 && transaction_end(cache))
        transaction_begin(cache);
    chunk_write(&cache->writer, number, facts, offset, chunk);
}

static void write_chunks(const struct result *result)
{
    struct database *writer = &result->cache->writer;
    const struct result_facts *facts = &result->facts;
    uint8_t data[CHUNK_SIZE];
    for (uint64_t offset = 0; offset < facts->size && writer->code == SQLITE_OK;
         offset += CHUNK_SIZE) {
        const struct span chunk = {data, MIN(facts->size - offset, CHUNK_SIZE)};
        if (read_all_at(result->descriptor, data, chunk.size, offset))
            store_chunk(result->cache, result->number, facts, offset, chunk);
        else
            database_fail(writer, SQLITE_IOERR);
    }
}

/* The index only proposes: the `+` makes SQLite compare what the row itself says. */
static void replace_same_input(struct cache *cache, const struct result_facts *facts)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    query_numbers(&cache->writer,
                  query(&cache->writer,
                        "SELECT number FROM results WHERE number IN (SELECT number FROM results "
                        "WHERE identity = ?1) AND +identity = ?1 AND variant = ? AND maker = ? AND "
                        "NOT EXISTS (SELECT 1 FROM ids WHERE result = number)",
                        "tti", facts->identity, facts->variant, (int64_t)facts->maker),
                  &numbers);
    VECTOR_EACH (number, &numbers)
        replace(cache, *number);
}

static void write_row(const struct result *result)
{
    struct cache *cache = result->cache;
    if (!is_upload(&result->facts))
        replace_same_input(cache, &result->facts);
    row_insert(&cache->writer, result->number, &result->facts, now_in_microseconds());
    execute(&cache->writer, "DELETE FROM orphans WHERE result = ?", "i", result->number);
}

static uint64_t room_for(const struct result_facts *facts)
{
    return with_page_overhead(facts->size) + facts->trace.size + strlen(facts->report);
}

static void prepare_room(struct cache *cache, uint64_t needed)
{
    if (bytes_in_use(&cache->writer) + needed > cache->settings.size_limit) {
        orphans_sweep(cache);
        eviction_prepare(cache);
    }
    if (files_free_space(&cache->files) < needed + 2 * LARGEST_LOG)
        shrink_file(cache);
    files_take_reserve(&cache->files);
}

/* A large result commits its evictions with its first batch, so the disk is asked beforehand. */
static bool fits_on_disk(struct cache *cache, uint64_t needed)
{
    const uint64_t reusable = file_bytes(&cache->writer) - bytes_in_use(&cache->writer);
    const uint64_t growth = needed - MIN(needed, reusable);
    return growth + MIN(needed, LARGEST_LOG) <= files_free_space(&cache->files);
}

/* Takes back the batches that were committed. What cannot be deleted now stays an orphan. */
static bool give_up(struct result *result, struct order order, struct error *error)
{
    struct database *writer = &result->cache->writer;
    database_verdict(writer, error);
    if (order.needs_chunks)
        chunks_delete(writer, result->number, ALL_CHUNKS);
    database_forgive(writer);
    return fail_in(error, result->cache->files.path);
}

bool store_result(struct result *result, struct order order, struct error *error)
{
    struct cache *cache = result->cache;
    struct database *writer = &cache->writer;
    CLEANUP(evicted_deinit) struct evicted evicted = {0};
    const uint64_t needed = room_for(&result->facts);
    if (order.needs_chunks)
        prepare_room(cache, needed);
    transaction_begin(cache);
    if (order.needs_chunks) {
        if (!evict_for(cache, needed, &evicted) && writer->code == SQLITE_OK) {
            database_fail(writer, SQLITE_ABORT);
            transaction_end(cache);
            database_forgive(writer);
            return fail(error, ERROR_LIMIT,
                        "there is no room for it in the cache (see --cache-size)");
        }
        if (!fits_on_disk(cache, needed))
            database_fail(writer, SQLITE_FULL);
        write_chunks(result);
    }
    if (!execute(writer, "SELECT 1 FROM results WHERE number = ?", "i", result->number))
        write_row(result);
    const bool has_lost_id =
        order.wants_id && !store_id(cache, result->number, &result->facts, order.wants_pin);
    if (!transaction_end(cache))
        return give_up(result, order, error);
    evicted_report(cache, &evicted);
    pthread_mutex_lock(&cache->lock);
    if (has_lost_id)
        memory_unpublish(result);
    pthread_mutex_unlock(&cache->lock);
    return true;
}
