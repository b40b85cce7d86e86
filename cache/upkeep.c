/* What cache.h offers an operator to look at: the list and the totals. */
#include "cache/upkeep.h"

#include "cache/attach.h"
#include "cache/eviction.h"
#include "cache/losses.h"
#include "cache/memory.h"
#include "cache/transaction.h"
#include "convert/base/system.h"

#define ENTRIES                                                                                    \
    "SELECT " SHORT_FACTS ", '', NULL, number, used, standing, "                                   \
    "EXISTS (SELECT 1 FROM ids WHERE result = number) FROM results r JOIN uses ON result = number"
enum { NUMBER_COLUMN = FACT_COUNT, USED_COLUMN, RANK_COLUMN, PUBLISHED_COLUMN };

enum { FLUSH_SECONDS = 30 };

/* The first look at the file may start a rescue, which is then waited for. */
static bool begin_upkeep(struct cache *cache, struct error *error)
{
    pthread_mutex_lock(&cache->write_lock);
    attach_for_writing(cache, error);
    pthread_mutex_unlock(&cache->write_lock);
    cache_flush(cache, clock_seconds() + FLUSH_SECONDS);
    pthread_mutex_lock(&cache->write_lock);
    if (!attach_for_writing(cache, error))
        return false;
    remove_discarded(cache);
    eviction_prepare(cache);
    database_forgive(&cache->writer);
    return true;
}

struct database *begin_looking(struct cache *cache)
{
    struct error ignored;
    return begin_upkeep(cache, &ignored) ? &cache->writer : readers_take(&cache->readers);
}

bool end_upkeep(struct cache *cache, struct database *database, struct error *error)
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

bool begin_changing(struct cache *cache, struct error *error)
{
    if (begin_upkeep(cache, error))
        return true;
    pthread_mutex_unlock(&cache->write_lock);
    return false;
}

static struct cache_entry entry_of(struct result_facts facts, enum rank rank, int64_t used,
                                   bool is_published)
{
    return (struct cache_entry){
        .facts = facts,
        .used = used / MICROSECONDS,
        .is_published = is_published,
        .is_pinned = rank == RANK_PINNED,
        .is_upload = is_entrusted(rank) || (is_published && is_upload(&facts)),
    };
}

struct cache_entry entry_of_result(const struct result *result)
{
    return entry_of(result->facts, result->rank, result->used, result->is_published);
}

/* A rank counts from when it is asked for, which may be before it is written. */
static enum rank rank_asked_for(struct cache *cache, int64_t number)
{
    pthread_mutex_lock(&cache->lock);
    const struct result *result = memory_find_number(cache, number);
    const enum rank rank = result ? result->rank : RANK_SOURCE_GONE;
    pthread_mutex_unlock(&cache->lock);
    return rank;
}

void visit_stored(struct cache *cache, struct database *database, const char *build_id,
                  numbered_visitor *visit, void *context)
{
    CLEANUP(query_end)
    sqlite3_stmt *row =
        build_id ? query(database,
                         ENTRIES " WHERE number IN (SELECT number FROM results WHERE build_id = ?)",
                         "t", build_id)
                 : query(database, ENTRIES " ORDER BY number", "");
    while (query_next(database, row)) {
        const int64_t number = sqlite.sqlite3_column_int64(row, NUMBER_COLUMN);
        const enum rank rank = stronger_rank((enum rank)sqlite.sqlite3_column_int(row, RANK_COLUMN),
                                             rank_asked_for(cache, number));
        const struct cache_entry entry =
            entry_of(facts_of_columns(row), rank, sqlite.sqlite3_column_int64(row, USED_COLUMN),
                     sqlite.sqlite3_column_int(row, PUBLISHED_COLUMN));
        if (!is_discarded(cache, number))
            visit(context, number, &entry);
    }
}

static void visit_old_files(struct cache *cache, cache_visitor *visit, void *context)
{
    const struct result *result = NULL;
    pthread_mutex_lock(&cache->lock);
    TAILQ_FOREACH (result, &cache->in_old_files, in_old_files) {
        const struct cache_entry entry = entry_of_result(result);
        if (!result->is_removed)
            visit(context, &entry);
    }
    pthread_mutex_unlock(&cache->lock);
}

static void count_waiting(void *context, const struct cache_entry *entry)
{
    struct cache_stats *stats = context;
    stats->rescuing++;
    stats->results++;
    stats->ids += entry->is_published;
    stats->pinned += entry->is_pinned;
    stats->result_bytes += entry->facts.size;
    stats->uploads += entry->is_upload;
    stats->upload_bytes += entry->is_upload ? entry->facts.size : 0;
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
    stats.uploads = (uint64_t)execute(reader, "SELECT count(*) FROM uses WHERE " IS_ENTRUSTED, "");
    stats.upload_bytes = entrusted_bytes(reader);
    stats.result_bytes = (uint64_t)execute(reader, "SELECT sum(size) FROM uses", "");
    stats.file_bytes = file_bytes(reader);
    visit_old_files(cache, count_waiting, &stats);
    end_reading(cache, reader, NULL);
    return stats;
}

struct listing {
    cache_visitor *visit;
    void *context;
};

static void list_one(void *context, int64_t number, const struct cache_entry *entry)
{
    (void)number;
    const struct listing *listing = context;
    listing->visit(listing->context, entry);
}

bool cache_list(struct cache *cache, cache_visitor *visit, void *context, struct error *error)
{
    struct database *database = begin_looking(cache);
    visit_stored(cache, database, NULL, list_one, &(struct listing){visit, context});
    visit_old_files(cache, visit, context);
    return end_upkeep(cache, database, error);
}
