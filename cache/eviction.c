#include "cache/eviction.h"

#include "cache/memory.h"
#include "cache/numbers.h"
#include "cache/rows.h"
#include "cache/schema.h"
#include "cache/survey.h"
#include "cache/transaction.h"
#include "convert/base/text.h"

enum { MAX_TOUCHES = 1 << 14 };

void cache_touch(struct result *result)
{
    struct cache *cache = result->cache;
    pthread_mutex_lock(&cache->lock);
    if (cache->touches.count < MAX_TOUCHES)
        table_set(&cache->touches, (uint64_t)result->number, (uint64_t)now_in_microseconds());
    pthread_mutex_unlock(&cache->lock);
}

static bool save_some_touches(struct cache *cache, const void *context, size_t done, size_t amount)
{
    const struct table *touches = context;
    const size_t end = MIN(done + amount, touches->capacity);
    for (size_t i = done; i < end; i++)
        if (touches->slots[i].value)
            execute(&cache->writer, "UPDATE uses SET used = ? WHERE result = ?", "ii",
                    (int64_t)touches->slots[i].value, (int64_t)touches->slots[i].key);
    return end < touches->capacity;
}

void eviction_prepare(struct cache *cache)
{
    survey_save_marks(cache);
    pthread_mutex_lock(&cache->lock);
    CLEANUP(table_deinit) struct table touches = cache->touches;
    cache->touches = (struct table){0};
    pthread_mutex_unlock(&cache->lock);
    if (touches.count)
        write_in_steps(cache, save_some_touches, &touches);
}

void evicted_deinit(struct evicted *evicted)
{
    number_list_deinit(&evicted->numbers);
    string_list_deinit(&evicted->losses);
}

void evicted_report(struct cache *cache, const struct evicted *evicted)
{
    cache->evictions += evicted->numbers.count;
    VECTOR_EACH (loss, &evicted->losses)
        cache_log(cache, "%s", *loss);
}

static uint64_t bytes_of_rank(struct database *writer, enum rank rank)
{
    return (uint64_t)execute(writer, "SELECT sum(size) FROM uses WHERE standing = ?", "i",
                             (int64_t)rank);
}

struct victim {
    int64_t number; /* 0 for none */
    int64_t used;
    uint64_t size;
};

/* Evicting a result that is held would free nothing. */
static struct victim next_victim(struct cache *cache, sqlite3_stmt *row)
{
    while (query_next(&cache->writer, row)) {
        const struct victim victim = {sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                      (uint64_t)sqlite3_column_int64(row, 2)};
        pthread_mutex_lock(&cache->lock);
        const bool is_held = memory_is_held(cache, victim.number);
        pthread_mutex_unlock(&cache->lock);
        if (!is_held)
            return victim;
    }
    return (struct victim){0};
}

static void describe_loss(struct cache *cache, int64_t number, string_list *losses)
{
    char line[2 * ERROR_MESSAGE_SIZE];
    CLEANUP(query_end)
    sqlite3_stmt *row =
        query(&cache->writer, "SELECT build_id, source FROM results WHERE number = ?", "i", number);
    if (!query_next(&cache->writer, row))
        return;
    format_array(line, "evicted %s, which cannot be made again: %s is gone (see --cache-size)",
                 column_text(row, 0), column_text(row, 1));
    string_list_add(losses, text_of(line));
}

/*
 * Appends results that take at most about `excess` bytes. Those whose source is gone come first,
 * then the least recently used. Irreplaceable ones are spared while they fill half the limit or
 * less.
 */
static void choose(struct cache *cache, uint64_t excess, uint64_t limit, struct evicted *evicted)
{
    struct database *writer = &cache->writer;
    uint64_t irreplaceable_bytes = bytes_of_rank(writer, RANK_IRREPLACEABLE);
    CLEANUP(query_end)
    sqlite3_stmt *replaceable_rows =
        query(writer,
              "SELECT result, iif(standing = ?, 0, used), size FROM uses WHERE standing < ? ORDER "
              "BY standing, used",
              "ii", (int64_t)RANK_SOURCE_GONE, (int64_t)RANK_IRREPLACEABLE);
    CLEANUP(query_end)
    sqlite3_stmt *irreplaceable_rows =
        query(writer, "SELECT result, used, size FROM uses WHERE standing = ? ORDER BY used", "i",
              (int64_t)RANK_IRREPLACEABLE);
    struct victim replaceable = next_victim(cache, replaceable_rows);
    struct victim irreplaceable = next_victim(cache, irreplaceable_rows);
    for (uint64_t freed = 0; freed < excess;) {
        const bool may_lose = irreplaceable.number && irreplaceable_bytes > limit / 2;
        const bool is_loss =
            may_lose && (!replaceable.number || irreplaceable.used < replaceable.used);
        const struct victim victim = is_loss ? irreplaceable : replaceable;
        if (!victim.number || !vector_push(&evicted->numbers, victim.number))
            return;
        freed += with_page_overhead(victim.size);
        if (is_loss) {
            describe_loss(cache, victim.number, &evicted->losses);
            irreplaceable_bytes -= victim.size;
            irreplaceable = next_victim(cache, irreplaceable_rows);
        } else {
            replaceable = next_victim(cache, replaceable_rows);
        }
    }
}

static uint64_t excess_over(struct cache *cache, uint64_t limit)
{
    const uint64_t in_use = bytes_in_use(&cache->writer);
    return in_use > limit ? in_use - limit : 0;
}

bool evict_for(struct cache *cache, uint64_t needed, struct evicted *evicted)
{
    const uint64_t limit = cache->settings.size_limit;
    if (needed > limit)
        return false;
    for (uint64_t excess; (excess = excess_over(cache, limit - needed));) {
        const size_t first = evicted->numbers.count;
        choose(cache, excess, limit, evicted);
        if (evicted->numbers.count == first)
            return false;
        for (size_t i = first; i < evicted->numbers.count; i++) {
            transaction_remove(cache, evicted->numbers.items[i], REMOVAL_PLAIN);
            orphan_delete(cache, evicted->numbers.items[i]);
        }
    }
    return true;
}

void evict_down_to(struct cache *cache, uint64_t limit)
{
    for (uint64_t excess; (excess = excess_over(cache, limit));) {
        CLEANUP(evicted_deinit) struct evicted evicted = {0};
        choose(cache, excess, limit, &evicted);
        remove_results(cache, &evicted.numbers);
        if (!evicted.numbers.count || cache->writer.code != SQLITE_OK)
            return;
        evicted_report(cache, &evicted);
        orphans_sweep(cache);
    }
}
