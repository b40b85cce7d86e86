/* What cache.h offers an operator: list, count, remove, prune and check. */
#include "cache/attach.h"
#include "cache/chunks.h"
#include "cache/eviction.h"
#include "cache/memory.h"
#include "cache/notes.h"
#include "cache/numbers.h"
#include "cache/rows.h"
#include "cache/schema.h"
#include "cache/transaction.h"
#include "convert/base/system.h"
#include "convert/base/text.h"

#define ENTRIES                                                                                    \
    "SELECT " SHORT_FACTS ", '', NULL, number, used, standing, "                                   \
    "EXISTS (SELECT 1 FROM ids WHERE result = number) FROM results r JOIN uses ON result = number"
enum { NUMBER_COLUMN = FACT_COUNT, USED_COLUMN, RANK_COLUMN, PUBLISHED_COLUMN };

enum { FLUSH_SECONDS = 30 };

/* Takes write_lock. False if the cache cannot be written. */
static bool begin_upkeep(struct cache *cache, struct error *error)
{
    cache_flush(cache, clock_seconds() + FLUSH_SECONDS);
    pthread_mutex_lock(&cache->write_lock);
    return attach_for_writing(cache, error);
}

/* The writer's connection if there is one, so that a long look delays no reader. */
static struct database *begin_looking(struct cache *cache)
{
    struct error ignored;
    return begin_upkeep(cache, &ignored) ? &cache->writer : readers_take(&cache->readers);
}

static bool end_upkeep(struct cache *cache, struct database *database, struct error *error)
{
    struct error ignored;
    const bool is_writer = database == &cache->writer;
    const bool is_sound =
        is_writer ? database_verdict(database, error) : end_reading(cache, database, error);
    if (is_writer && database->is_damaged)
        attach_for_writing(cache, &ignored);
    pthread_mutex_unlock(&cache->write_lock);
    return is_sound || fail_in(error, cache->files.path);
}

static bool begin_changing(struct cache *cache, struct error *error)
{
    if (begin_upkeep(cache, error))
        return true;
    pthread_mutex_unlock(&cache->write_lock);
    return false;
}

static struct cache_entry entry_of_row(sqlite3_stmt *row)
{
    return (struct cache_entry){
        .facts = facts_of_columns(row),
        .used = sqlite3_column_int64(row, USED_COLUMN) / MICROSECONDS,
        .is_published = sqlite3_column_int(row, PUBLISHED_COLUMN),
        .is_pinned = sqlite3_column_int(row, RANK_COLUMN) == RANK_PINNED,
    };
}

struct cache_stats cache_stats(struct cache *cache)
{
    struct cache_stats stats = {.size_limit = cache->settings.size_limit,
                                .evictions = cache->evictions,
                                .unstored = cache->unstored,
                                .damaged = cache->damaged,
                                .is_writable = cache->is_writable};
    struct database *reader = readers_take(&cache->readers);
    stats.results = (uint64_t)execute(reader, "SELECT count(*) FROM uses", "");
    stats.ids = (uint64_t)execute(reader, "SELECT count(*) FROM ids", "");
    stats.pinned = (uint64_t)execute(reader, "SELECT count(*) FROM uses WHERE standing = ?", "i",
                                     (int64_t)RANK_PINNED);
    stats.result_bytes = (uint64_t)execute(reader, "SELECT sum(size) FROM uses", "");
    stats.file_bytes = file_bytes(reader);
    end_reading(cache, reader, NULL);
    return stats;
}

static bool is_discarded(struct cache *cache, int64_t number)
{
    pthread_mutex_lock(&cache->lock);
    const bool answer = memory_is_discarded(cache, number);
    pthread_mutex_unlock(&cache->lock);
    return answer;
}

bool cache_list(struct cache *cache, cache_visitor *visit, void *context, struct error *error)
{
    struct database *database = begin_looking(cache);
    if (database == &cache->writer) {
        eviction_prepare(cache);
        database_forgive(database);
    }
    sqlite3_stmt *row = query(database, ENTRIES " ORDER BY number", "");
    while (query_next(database, row)) {
        const struct cache_entry entry = entry_of_row(row);
        if (!is_discarded(cache, sqlite3_column_int64(row, NUMBER_COLUMN)))
            visit(context, &entry);
    }
    query_end(&row);
    return end_upkeep(cache, database, error);
}

static bool is_meant(const struct result_facts *facts, bool is_pinned, const char *build_id,
                     const char *path)
{
    if (build_id)
        return strcmp(facts->build_id, build_id) == 0;
    return !is_pinned && (!path || path_is_within(facts->source, path));
}

/* A pin counts from when it is asked for, which may be before it is written. */
static bool awaits_pin(struct cache *cache, int64_t number)
{
    pthread_mutex_lock(&cache->lock);
    const struct result *result = memory_find_number(cache, number);
    const bool answer = result && result->wants_pin;
    pthread_mutex_unlock(&cache->lock);
    return answer;
}

static void choose_stored(struct cache *cache, const char *build_id, const char *path,
                          number_list *numbers)
{
    struct database *writer = &cache->writer;
    CLEANUP(query_end)
    sqlite3_stmt *row =
        build_id ? query(writer,
                         ENTRIES " WHERE number IN (SELECT number FROM results WHERE build_id = ?)",
                         "t", build_id)
                 : query(writer, ENTRIES, "");
    while (query_next(writer, row)) {
        const struct cache_entry entry = entry_of_row(row);
        const int64_t number = sqlite3_column_int64(row, NUMBER_COLUMN);
        const bool is_pinned = entry.is_pinned || awaits_pin(cache, number);
        if (is_meant(&entry.facts, is_pinned, build_id, path) && !vector_push(numbers, number))
            database_fail(writer, SQLITE_NOMEM);
    }
}

/* Returns how many there were. */
static uint64_t forget_unstored(struct cache *cache, const char *build_id, const char *path)
{
    uint64_t count = 0;
    pthread_mutex_lock(&cache->lock);
    for (struct result *result = TAILQ_FIRST(&cache->pending); result;
         result = TAILQ_NEXT(result, in_pending)) {
        if (result->is_stored || result->is_removed ||
            !is_meant(&result->facts, result->wants_pin, build_id, path))
            continue;
        memory_unpublish(result);
        result->is_removed = true;
        count++;
    }
    pthread_mutex_unlock(&cache->lock);
    return count;
}

bool cache_remove(struct cache *cache, const char *build_id, const char *path, uint64_t *count,
                  struct error *error)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    if (!begin_changing(cache, error))
        return false;
    choose_stored(cache, build_id, path, &numbers);
    *count = numbers.count + forget_unstored(cache, build_id, path);
    remove_results(cache, &numbers);
    orphans_sweep(cache);
    shrink_file(cache);
    return end_upkeep(cache, &cache->writer, error);
}

/* One that is about to get an ID is not a path's any more. */
static void choose_sourceless(struct cache *cache, number_list *numbers)
{
    CLEANUP(query_end)
    sqlite3_stmt *row = query(&cache->writer, "SELECT result FROM uses WHERE standing = ?", "i",
                              (int64_t)RANK_SOURCE_GONE);
    while (query_next(&cache->writer, row)) {
        const int64_t number = sqlite3_column_int64(row, 0);
        pthread_mutex_lock(&cache->lock);
        const struct result *result = memory_find_number(cache, number);
        const bool is_spared =
            result && (result->is_published || (result->references && is_upload(&result->facts)));
        pthread_mutex_unlock(&cache->lock);
        if (!is_spared && !vector_push(numbers, number))
            database_fail(&cache->writer, SQLITE_NOMEM);
    }
}

bool cache_prune(struct cache *cache, uint64_t size, uint64_t *count, struct error *error)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    if (size && !check_cache_size(size, error))
        return false;
    if (!begin_changing(cache, error))
        return false;
    const uint64_t evictions = cache->evictions;
    eviction_prepare(cache);
    choose_sourceless(cache, &numbers);
    remove_results(cache, &numbers);
    orphans_sweep(cache);
    evict_down_to(cache, size ?: cache->settings.size_limit);
    shrink_file(cache);
    *count = numbers.count + cache->evictions - evictions;
    return end_upkeep(cache, &cache->writer, error);
}

static void check_structure(struct database *database)
{
    CLEANUP(query_end) sqlite3_stmt *row = query(database, "PRAGMA integrity_check(1)", "");
    if (query_next(database, row) && strcmp(column_text(row, 0), "ok") != 0)
        database_fail(database, SQLITE_CORRUPT);
}

static void check_ids(struct database *database)
{
    CLEANUP(query_end) sqlite3_stmt *id = query(database, "SELECT build_id, options FROM ids", "");
    while (query_next(database, id)) {
        struct row row = row_of_id(database, column_text(id, 0), column_text(id, 1));
        row_end(&row);
    }
}

static bool is_sound(struct database *database, int64_t number)
{
    CLEANUP(row_end) struct row row = row_of_number(database, number);
    return row.state == ROW_SOUND &&
           chunks_read(database, number, &row.facts, NULL, row.facts.size, 0);
}

bool cache_check(struct cache *cache, cache_visitor *visit, void *context, uint64_t *count,
                 struct error *error)
{
    CLEANUP(number_list_deinit) number_list damaged = {0};
    struct database *database = begin_looking(cache);
    check_structure(database);
    check_ids(database);
    sqlite3_stmt *row = query(database, ENTRIES, "");
    for (*count = 0; query_next(database, row);) {
        const struct cache_entry entry = entry_of_row(row);
        const int64_t number = sqlite3_column_int64(row, NUMBER_COLUMN);
        if (is_discarded(cache, number))
            continue;
        ++*count;
        if (!is_sound(database, number) && vector_push(&damaged, number))
            visit(context, &entry);
    }
    query_end(&row);
    if (damaged.count && database == &cache->writer) {
        remove_results(cache, &damaged);
        orphans_sweep(cache);
        shrink_file(cache);
    }
    const bool was_set_aside = cache->was_set_aside;
    cache->was_set_aside = false;
    if (!end_upkeep(cache, database, error))
        return false;
    return !was_set_aside ||
           fail(error, ERROR_DAMAGED, "%s: the cache was damaged, and has been set aside",
                cache->files.path);
}
