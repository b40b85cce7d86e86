#include "cache/eviction.h"

#include "cache/guest.h"
#include "cache/memory.h"
#include "cache/numbers.h"
#include "cache/rows.h"
#include "cache/schema.h"
#include "cache/transaction.h"
#include "convert/base/text.h"

enum { MAX_TOUCHES = 1 << 18 };

void cache_touch(struct result *result)
{
    struct cache *cache = result->cache;
    if (cache->is_guest) {
        guest_touch(result);
        return;
    }
    pthread_mutex_lock(&cache->lock);
    result->used = now_in_microseconds();
    if (cache->touches.count < MAX_TOUCHES)
        table_set(&cache->touches, (uint64_t)result->number, (uint64_t)result->used);
    pthread_mutex_unlock(&cache->lock);
}

static void save_touch(struct cache *cache, const void *slots, size_t index)
{
    const struct table_slot slot = ((const struct table_slot *)slots)[index];
    if (slot.value)
        execute(&cache->writer, "UPDATE uses SET used = ? WHERE result = ?", "ii",
                (int64_t)slot.value, (int64_t)slot.key);
}

static void save_mark(struct cache *cache, const void *slots, size_t index)
{
    struct database *writer = &cache->writer;
    const struct table_slot slot = ((const struct table_slot *)slots)[index];
    const int64_t number = (int64_t)slot.key;
    int64_t rank = RANK_ORDINARY;
    if (!slot.value)
        return;
    if (slot.value == MARK_SOURCE_GONE) {
        const bool has_id = execute(writer, "SELECT 1 FROM ids WHERE result = ?", "i", number);
        rank = has_id ? RANK_IRREPLACEABLE : RANK_SOURCE_GONE;
    }
    execute(
        writer,
        "UPDATE uses SET standing = ?1 WHERE result = ?2 AND standing != ?1 AND NOT " IS_ENTRUSTED,
        "ii", rank, number);
}

void eviction_prepare(struct cache *cache)
{
    write_each(cache, cache->unsaved_marks.capacity, save_mark, cache->unsaved_marks.slots);
    if (cache->writer.code == SQLITE_OK)
        table_deinit(&cache->unsaved_marks);
    pthread_mutex_lock(&cache->lock);
    CLEANUP(table_deinit) struct table touches = cache->touches;
    cache->touches = (struct table){0};
    pthread_mutex_unlock(&cache->lock);
    write_each(cache, touches.capacity, save_touch, touches.slots);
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

uint64_t entrusted_bytes(struct database *database)
{
    return (uint64_t)execute(database, "SELECT sum(size) FROM uses WHERE " IS_ENTRUSTED, "");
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
        const struct victim victim = {sqlite.sqlite3_column_int64(row, 0),
                                      sqlite.sqlite3_column_int64(row, 1),
                                      (uint64_t)sqlite.sqlite3_column_int64(row, 2)};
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
 * then the least recently used. Irreplaceable ones are spared while they fill half of what is not
 * entrusted, or less. For an upload they go too, once no other is left.
 */
static void choose(struct cache *cache, uint64_t excess, uint64_t limit, bool is_for_upload,
                   struct evicted *evicted)
{
    struct database *writer = &cache->writer;
    uint64_t irreplaceable_bytes = bytes_of_rank(writer, RANK_IRREPLACEABLE);
    const uint64_t spared_bytes =
        irreplaceable_bytes ? (limit - MIN(entrusted_bytes(writer), limit)) / 2 : 0;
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
        const bool is_past_share = irreplaceable.number && irreplaceable_bytes > spared_bytes;
        const bool is_loss = replaceable.number
                                 ? is_past_share && irreplaceable.used < replaceable.used
                                 : is_past_share || is_for_upload;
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

static void delete_now(struct cache *cache, const number_list *numbers, size_t first)
{
    for (size_t i = first; i < numbers->count; i++) {
        transaction_remove(cache, numbers->items[i], REMOVAL_PLAIN);
        orphan_delete(cache, numbers->items[i]);
    }
}

static bool evict_until_it_fits(struct cache *cache, uint64_t needed, uint64_t limit,
                                bool is_for_upload, struct evicted *evicted)
{
    for (uint64_t excess; (excess = excess_over(cache, limit - needed));) {
        const size_t first = evicted->numbers.count;
        choose(cache, excess, limit, is_for_upload, evicted);
        if (evicted->numbers.count == first)
            return false;
        delete_now(cache, &evicted->numbers, first);
    }
    return true;
}

bool evict_for(struct cache *cache, uint64_t needed, bool is_upload, struct evicted *evicted)
{
    const uint64_t limit = cache->settings.size_limit;
    return needed <= limit && evict_until_it_fits(cache, needed, limit, is_upload, evicted);
}

/* Only SQLite knows how much a removal frees. Its pages stay in memory, as the disk may be full. */
void foresee_evictions(struct cache *cache, uint64_t limit, number_list *numbers)
{
    if (!excess_over(cache, limit))
        return;
    CLEANUP(evicted_deinit) struct evicted evicted = {.numbers = *numbers};
    database_script(&cache->writer, "PRAGMA cache_spill = OFF");
    transaction_begin(cache);
    delete_now(cache, &evicted.numbers, 0);
    evict_until_it_fits(cache, 0, limit, false, &evicted);
    transaction_undo(cache);
    sqlite.sqlite3_exec(cache->writer.connection, "PRAGMA cache_spill = ON", NULL, NULL, NULL);
    *numbers = evicted.numbers;
    evicted.numbers = (number_list){0};
}

void evict_down_to(struct cache *cache, uint64_t limit)
{
    for (uint64_t excess; (excess = excess_over(cache, limit));) {
        CLEANUP(evicted_deinit) struct evicted evicted = {0};
        choose(cache, excess, limit, false, &evicted);
        remove_results(cache, &evicted.numbers);
        if (!evicted.numbers.count || cache->writer.code != SQLITE_OK)
            return;
        evicted_report(cache, &evicted);
        orphans_sweep(cache);
    }
}
