/* What leaves the cache, and in what order. */
#include "cache/state.h"

#include "convert/base/system.h"

/* Between surveys the cache rests this many times as long as one takes, unless it is quick. */
#define SURVEY_REST_FACTOR 20
#define QUICK_SURVEY 0.002

void remove_result(struct cache *cache, int64_t number)
{
    struct database *writer = &cache->writer;
    pthread_mutex_lock(&cache->read_lock);
    pthread_mutex_lock(&cache->lock);
    struct result *held = find_held(cache, number);
    if (held)
        held->is_removed = true;
    table_set(&cache->leaving, (uint64_t)number, 1);
    pthread_mutex_unlock(&cache->lock);
    pthread_mutex_unlock(&cache->read_lock);
    execute(writer, "DELETE FROM ids WHERE result = ?", "i", number);
    execute(writer, "DELETE FROM uses WHERE result = ?", "i", number);
    execute(writer, "DELETE FROM results WHERE number = ?", "i", number);
    if (held)
        execute(writer, "INSERT OR IGNORE INTO orphans VALUES (?)", "i", number);
    else
        delete_chunks(cache, number);
}

void end_removals(struct cache *cache)
{
    database_end_transaction(&cache->writer);
    pthread_mutex_lock(&cache->lock);
    table_deinit(&cache->leaving);
    pthread_mutex_unlock(&cache->lock);
}

void save_touches(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    struct table touches = cache->touches;
    cache->touches = (struct table){0};
    pthread_mutex_unlock(&cache->lock);
    for (size_t i = 0; i < touches.capacity; i++)
        if (touches.slots[i].value)
            execute(&cache->writer, "UPDATE uses SET used = ? WHERE result = ?", "ii",
                    (int64_t)touches.slots[i].value, (int64_t)touches.slots[i].key);
    table_deinit(&touches);
}

void survey_sources(struct cache *cache)
{
    struct database *writer = &cache->writer;
    const double start = clock_seconds();
    if (!cache->settings.has_source)
        return;
    CLEANUP(query_end)
    sqlite3_stmt *row = query(writer,
                              "SELECT number, identity, source, EXISTS (SELECT 1 FROM ids WHERE "
                              "result = number) FROM results",
                              "");
    while (query_next(writer, row)) {
        const bool has_source = cache->settings.has_source(
            cache->settings.context, column_text(row, 1), column_text(row, 2));
        const int64_t standing = has_source                   ? STANDING_ORDINARY
                                 : sqlite3_column_int(row, 3) ? STANDING_PRECIOUS
                                                              : STANDING_STALE;
        execute(writer,
                "UPDATE uses SET standing = ?1 WHERE result = ?2 AND standing NOT IN (?1, ?3)",
                "iii", standing, (int64_t)sqlite3_column_int64(row, 0), (int64_t)STANDING_PINNED);
    }
    const double seconds = clock_seconds() - start;
    cache->next_survey = seconds < QUICK_SURVEY ? 0 : start + SURVEY_REST_FACTOR * seconds;
}

static uint64_t bytes_in_use(struct database *writer)
{
    return (uint64_t)((execute(writer, "PRAGMA page_count", "") -
                       execute(writer, "PRAGMA freelist_count", "")) *
                      execute(writer, "PRAGMA page_size", ""));
}

static uint64_t bytes_with_standing(struct database *writer, enum standing standing)
{
    return (uint64_t)execute(writer, "SELECT sum(size) FROM uses WHERE standing = ?", "i",
                             (int64_t)standing);
}

struct victim {
    int64_t number; /* 0 for none */
    int64_t used;
    uint64_t size;
};

/* Evicting a result that is open would free nothing. */
static struct victim oldest(struct cache *cache, enum standing standing)
{
    CLEANUP(query_end)
    sqlite3_stmt *row = query(
        &cache->writer, "SELECT result, used, size FROM uses WHERE standing = ? ORDER BY used", "i",
        (int64_t)standing);
    while (query_next(&cache->writer, row)) {
        pthread_mutex_lock(&cache->lock);
        const bool is_held = find_held(cache, sqlite3_column_int64(row, 0)) != NULL;
        pthread_mutex_unlock(&cache->lock);
        if (!is_held)
            return (struct victim){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                   (uint64_t)sqlite3_column_int64(row, 2)};
    }
    return (struct victim){0};
}

static void log_loss(struct cache *cache, int64_t number)
{
    CLEANUP(query_end)
    sqlite3_stmt *row =
        query(&cache->writer, "SELECT build_id, source FROM results WHERE number = ?", "i", number);
    if (query_next(&cache->writer, row))
        cache_log(cache, "evicted %s, which cannot be made again: %s is gone (see --cache-size)",
                  column_text(row, 0), column_text(row, 1));
}

bool make_room(struct cache *cache, uint64_t needed, uint64_t limit)
{
    struct database *writer = &cache->writer;
    cache->bytes_in_use = bytes_in_use(writer) + needed;
    if (cache->bytes_in_use <= limit)
        return true;
    save_touches(cache);
    if (clock_seconds() >= cache->next_survey)
        survey_sources(cache);
    uint64_t precious = bytes_with_standing(writer, STANDING_PRECIOUS);
    if (needed &&
        needed + bytes_with_standing(writer, STANDING_PINNED) + MIN(precious, limit / 2) > limit)
        return false;
    while (bytes_in_use(writer) + needed > limit) {
        struct victim victim = oldest(cache, STANDING_STALE);
        const struct victim unprotected = !victim.number && precious > limit / 2
                                              ? oldest(cache, STANDING_PRECIOUS)
                                              : (struct victim){0};
        if (!victim.number)
            victim = oldest(cache, STANDING_ORDINARY);
        if (unprotected.number && (!victim.number || unprotected.used < victim.used)) {
            victim = unprotected;
            precious -= victim.size;
            log_loss(cache, victim.number);
        }
        if (!victim.number)
            return false;
        remove_result(cache, victim.number);
        cache->evictions++;
    }
    return true;
}

void shrink_file(struct cache *cache)
{
    if (execute(&cache->writer, "PRAGMA freelist_count", ""))
        database_script(&cache->writer, "PRAGMA incremental_vacuum");
    database_script(&cache->writer, "PRAGMA wal_checkpoint(TRUNCATE)");
    if (cache->writer.connection)
        sqlite3_db_release_memory(cache->writer.connection);
}

bool cache_wants_survey(struct cache *cache, uint64_t incoming_bytes)
{
    return cache->bytes_in_use + incoming_bytes + MIB > cache->settings.size_limit &&
           clock_seconds() >= cache->next_survey;
}

void cache_survey(struct cache *cache, cache_source_check *has_source, void *context)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    struct error ignored;
    const double start = clock_seconds();
    pthread_mutex_lock(&cache->read_lock);
    query_numbers(&cache->reader, query(&cache->reader, "SELECT result FROM uses", ""), &numbers);
    end_reading(cache, NULL);
    VECTOR_EACH (number, &numbers) {
        CLEANUP(result_release) struct result *result = cache_find_number(cache, *number);
        if (!result)
            continue;
        const int64_t is_there = has_source(context, result->facts.identity, result->facts.source);
        pthread_mutex_lock(&cache->write_lock);
        execute(&cache->writer,
                "UPDATE uses SET standing = CASE WHEN ?2 THEN 1 WHEN EXISTS (SELECT 1 FROM ids "
                "WHERE result = ?1) THEN 2 ELSE 0 END WHERE result = ?1 AND standing != 3",
                "ii", *number, is_there);
        database_verdict(&cache->writer, &ignored);
        pthread_mutex_unlock(&cache->write_lock);
    }
    const double seconds = clock_seconds() - start;
    cache->next_survey = seconds < QUICK_SURVEY ? 0 : start + SURVEY_REST_FACTOR * seconds;
}
