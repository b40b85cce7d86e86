#include "cache/rescue.h"

#include "cache/chunks.h"
#include "cache/memory.h"
#include "cache/rows.h"
#include "cache/schema.h"
#include "cache/store.h"
#include "cache/transaction.h"

static void copy_chunks(struct cache *cache, struct database *old, int64_t number,
                        const struct result_facts *facts)
{
    uint8_t data[CHUNK_SIZE];
    for (uint64_t offset = 0; offset < facts->size && cache->writer.code == SQLITE_OK;
         offset += CHUNK_SIZE) {
        const struct span chunk = {data, MIN(facts->size - offset, CHUNK_SIZE)};
        if (chunks_read(old, number, facts, data, chunk.size, offset))
            store_chunk(cache, number, facts, offset, chunk);
        else
            database_fail(&cache->writer, SQLITE_ABORT);
    }
    database_forgive(old);
}

static void add_row(struct cache *cache, int64_t number, const struct result_facts *facts)
{
    row_insert(&cache->writer, number, facts, now_in_microseconds());
    execute(&cache->writer, "DELETE FROM orphans WHERE result = ?", "i", number);
}

/* Where damage hides whether a result was pinned, it is taken to be. */
static bool was_pinned(struct database *old, int64_t number)
{
    const bool is_unpinned = execute(old, "SELECT standing != ? FROM uses WHERE result = ?", "ii",
                                     (int64_t)RANK_PINNED, number);
    database_forgive(old);
    return !is_unpinned;
}

static bool carry_with_id(struct cache *cache, struct database *old, int64_t number)
{
    const bool pin = was_pinned(old, number);
    CLEANUP(row_end) struct row row = row_of_number(old, number);
    database_forgive(old);
    if (row.state != ROW_SOUND)
        return false;
    transaction_begin(cache);
    copy_chunks(cache, old, number, &row.facts);
    add_row(cache, number, &row.facts);
    store_id(cache, number, &row.facts, pin);
    execute(&cache->writer, "UPDATE uses SET standing = max(standing, ?) WHERE result = ?", "ii",
            (int64_t)RANK_IRREPLACEABLE, number);
    transaction_end(cache);
    return database_forgive(&cache->writer);
}

size_t rescue_irreplaceable(struct cache *cache, struct database *old)
{
    /* A damaged page ends a query, so these reach the same results through different pages. */
    static const char *const searches[] = {
        "SELECT result FROM uses WHERE standing >= ?",
        "SELECT result FROM uses NOT INDEXED WHERE standing >= ?",
        "SELECT number FROM main.results WHERE identity = '' AND ?",
    };
    CLEANUP(number_list_deinit) number_list numbers = {0};
    CLEANUP(table_deinit) struct table tried = {0};
    /* This lets SQLite read a file that is shorter than its header says. */
    database_script(old, "PRAGMA writable_schema = ON");
    database_forgive(old);
    schema_adapt(old);
    for (size_t i = 0; i < COUNT_OF(searches); i++) {
        database_forgive(old);
        query_numbers(old, query(old, searches[i], "i", (int64_t)RANK_IRREPLACEABLE), &numbers);
    }
    database_forgive(old);
    size_t count = 0;
    VECTOR_EACH (number, &numbers) {
        pthread_mutex_lock(&cache->lock);
        const bool is_discarded = memory_is_discarded(cache, *number);
        /* An unreadable database may have had higher numbers than were seen when it was opened. */
        cache->last_number = MAX(cache->last_number, *number);
        pthread_mutex_unlock(&cache->lock);
        if (is_discarded || table_get(&tried, (uint64_t)*number))
            continue;
        table_set(&tried, (uint64_t)*number, 1);
        count += carry_with_id(cache, old, *number);
    }
    return count;
}

/* False if the result has no row afterwards. */
static bool carry_held(struct cache *cache, struct database *old, const struct result *result)
{
    if (execute(&cache->writer, "SELECT 1 FROM results WHERE number = ?", "i", result->number))
        return true;
    pthread_mutex_lock(&cache->lock);
    const bool needs_row = !result->is_removed;
    const bool needs_id = result->is_published;
    pthread_mutex_unlock(&cache->lock);
    transaction_begin(cache);
    copy_chunks(cache, old, result->number, &result->facts);
    if (needs_row)
        add_row(cache, result->number, &result->facts);
    if (needs_id)
        store_id(cache, result->number, &result->facts, false);
    transaction_end(cache);
    return database_forgive(&cache->writer) && needs_row;
}

void rescue_held(struct cache *cache, struct database *old)
{
    CLEANUP(result_list_deinit) result_list held = {0};
    pthread_mutex_lock(&cache->lock);
    cache->generation++;
    memory_forget_idle(cache);
    memory_list_held(cache, &held);
    pthread_mutex_unlock(&cache->lock);
    VECTOR_EACH (item, &held) {
        struct result *result = *item;
        const bool has_row = carry_held(cache, old, result);
        pthread_mutex_lock(&cache->lock);
        result->is_replaced = false;
        result->has_all_siblings = false;
        if (!has_row)
            memory_mark_removed(result);
        /* The new file decides what its ID leads to. */
        if (!result->has_work)
            memory_unpublish(result);
        pthread_mutex_unlock(&cache->lock);
    }
}
