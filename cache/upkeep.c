/* What an operator asks of the cache: list, count, remove, prune and check. */
#include "cache/state.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#define ENTRIES                                                                                    \
    "SELECT " FACT_COLUMNS ", used, standing, EXISTS (SELECT 1 FROM ids WHERE result = number) "   \
    "FROM results r JOIN uses ON result = number"

enum { FLUSH_SECONDS = 30 };

/* The writer's connection, so that a long look delays no reader; the other if there is no writer.
 */
static struct database *begin_upkeep(struct cache *cache)
{
    cache_flush(cache, clock_seconds() + FLUSH_SECONDS);
    pthread_mutex_lock(&cache->write_lock);
    if (cache->writer.connection)
        return &cache->writer;
    pthread_mutex_lock(&cache->read_lock);
    return &cache->reader;
}

static bool end_upkeep(struct cache *cache, struct database *database, struct error *error)
{
    const bool is_sound =
        database == &cache->reader ? end_reading(cache, error) : database_verdict(database, error);
    pthread_mutex_lock(&cache->lock);
    cache->is_damaged |= cache->writer.is_damaged;
    pthread_cond_signal(&cache->has_work);
    pthread_mutex_unlock(&cache->lock);
    pthread_mutex_unlock(&cache->write_lock);
    return is_sound || fail_in(error, cache->path);
}

static struct cache_entry entry_of_row(sqlite3_stmt *row)
{
    return (struct cache_entry){facts_of_row(row),
                                sqlite3_column_int64(row, NUMBER_COLUMN + 1) / MICROSECONDS,
                                sqlite3_column_int(row, NUMBER_COLUMN + 3),
                                sqlite3_column_int(row, NUMBER_COLUMN + 2) == STANDING_PINNED};
}

struct cache_stats cache_stats(struct cache *cache)
{
    struct database *reader = &cache->reader;
    struct cache_stats stats = {.size_limit = cache->settings.size_limit,
                                .evictions = cache->evictions,
                                .unstored = cache->unstored,
                                .damaged = cache->damaged};
    pthread_mutex_lock(&cache->read_lock);
    stats.results = (uint64_t)execute(reader, "SELECT count(*) FROM uses", "");
    stats.ids = (uint64_t)execute(reader, "SELECT count(*) FROM ids", "");
    stats.pinned = (uint64_t)execute(reader, "SELECT count(*) FROM uses WHERE standing = ?", "i",
                                     (int64_t)STANDING_PINNED);
    stats.result_bytes = (uint64_t)execute(reader, "SELECT sum(size) FROM uses", "");
    stats.file_bytes = (uint64_t)(execute(reader, "PRAGMA page_count", "") *
                                  execute(reader, "PRAGMA page_size", ""));
    stats.is_writable = cache->is_writable;
    end_reading(cache, NULL);
    return stats;
}

bool cache_list(struct cache *cache, cache_visitor *visit, void *context, struct error *error)
{
    struct database *database = begin_upkeep(cache);
    if (database == &cache->writer) {
        database_script(database, "BEGIN IMMEDIATE");
        save_touches(cache);
        database_end_transaction(database);
        database_verdict(database, error);
    }
    sqlite3_stmt *row = query(database, ENTRIES " ORDER BY number", "");
    while (query_next(database, row)) {
        const struct cache_entry entry = entry_of_row(row);
        visit(context, &entry);
    }
    query_end(&row);
    return end_upkeep(cache, database, error);
}

/* Removes the results, and those beyond `size` if that is not 0. */
static void remove_and_shrink(struct cache *cache, const number_list *numbers, uint64_t size)
{
    database_script(&cache->writer, "BEGIN IMMEDIATE");
    VECTOR_EACH (number, numbers)
        remove_result(cache, *number);
    if (size)
        make_room(cache, 0, size);
    end_removals(cache);
    shrink_file(cache);
}

static bool is_meant(const struct result_facts *facts, bool is_pinned, const char *build_id,
                     const char *path)
{
    return build_id ? strcmp(facts->build_id, build_id) == 0
                    : !is_pinned && (!path || path_is_within(facts->source, path));
}

/* Returns how many there were. */
static uint64_t forget_unstored(struct cache *cache, const char *build_id, const char *path)
{
    uint64_t count = 0;
    pthread_mutex_lock(&cache->lock);
    for (struct result *result = TAILQ_FIRST(&cache->recent); result;
         result = TAILQ_NEXT(result, in_recent)) {
        const bool goes = !result->is_stored && !result->is_removed &&
                          is_meant(&result->facts, result->wants_pin, build_id, path);
        result->is_removed |= goes;
        count += goes;
    }
    pthread_mutex_unlock(&cache->lock);
    return count;
}

bool cache_remove(struct cache *cache, const char *build_id, const char *path, uint64_t *count,
                  struct error *error)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    struct database *database = begin_upkeep(cache);
    if (database == &cache->reader) {
        end_upkeep(cache, database, error);
        return fail(error, ERROR_DENIED, "%s: the cache cannot be written", cache->path);
    }
    sqlite3_stmt *row = query(database, ENTRIES, "");
    while (query_next(database, row)) {
        const struct cache_entry entry = entry_of_row(row);
        if (is_meant(&entry.facts, entry.is_pinned, build_id, path) &&
            !vector_push(&numbers, sqlite3_column_int64(row, NUMBER_COLUMN)))
            break;
    }
    query_end(&row);
    *count = numbers.count + forget_unstored(cache, build_id, path);
    remove_and_shrink(cache, &numbers, 0);
    return end_upkeep(cache, database, error);
}

bool cache_prune(struct cache *cache, uint64_t size, uint64_t *count, struct error *error)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    struct database *database = begin_upkeep(cache);
    if (database == &cache->reader) {
        end_upkeep(cache, database, error);
        return fail(error, ERROR_DENIED, "%s: the cache cannot be written", cache->path);
    }
    const uint64_t evictions = cache->evictions;
    database_script(database, "BEGIN IMMEDIATE");
    survey_sources(cache);
    database_end_transaction(database);
    query_numbers(
        database,
        query(database, "SELECT result FROM uses WHERE standing = ?", "i", (int64_t)STANDING_STALE),
        &numbers);
    remove_and_shrink(cache, &numbers, size ?: cache->settings.size_limit);
    *count = numbers.count + cache->evictions - evictions;
    return end_upkeep(cache, database, error);
}

static void check_structure(struct database *database)
{
    CLEANUP(query_end) sqlite3_stmt *row = query(database, "PRAGMA integrity_check(1)", "");
    if (query_next(database, row) && strcmp(column_text(row, 0), "ok") != 0) {
        database->code = SQLITE_CORRUPT;
        database->is_damaged = true;
    }
}

bool cache_check(struct cache *cache, cache_visitor *visit, void *context, uint64_t *count,
                 struct error *error)
{
    CLEANUP(number_list_deinit) number_list damaged = {0};
    struct database *database = begin_upkeep(cache);
    check_structure(database);
    sqlite3_stmt *row = query(database, ENTRIES, "");
    for (*count = 0; query_next(database, row); ++*count) {
        const struct cache_entry entry = entry_of_row(row);
        const int64_t number = sqlite3_column_int64(row, NUMBER_COLUMN);
        if (!read_chunks(database, number, &entry.facts, NULL, entry.facts.size, 0) &&
            vector_push(&damaged, number))
            visit(context, &entry);
    }
    query_end(&row);
    if (damaged.count && database == &cache->writer)
        remove_and_shrink(cache, &damaged, 0);
    const bool was_replaced = cache->was_replaced;
    cache->was_replaced = false;
    return end_upkeep(cache, database, error) &&
           (!was_replaced ||
            fail(error, ERROR_DAMAGED, "%s: the cache was damaged, and has been set aside",
                 cache->path));
}
