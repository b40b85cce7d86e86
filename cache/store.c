#include "cache/store.h"

#include "cache/chunks.h"
#include "cache/eviction.h"
#include "cache/losses.h"
#include "cache/memory.h"
#include "cache/numbers.h"
#include "cache/rows.h"
#include "cache/schema.h"
#include "cache/transaction.h"
#include "convert/base/system.h"
#include "convert/base/text.h"

#include <errno.h>

#define WAYS_TO_MAKE_ROOM "`gsymfs cache prune --older-than AGE` or `gsymfs cache remove ID`"

#define BATCH_BYTES (16 * MIB)

/* A batch, on top of what SQLite lets gather before it empties the log by itself. */
#define LARGEST_LOG (BATCH_BYTES + 8 * MIB)

/* What is asked for a result. */
struct order {
    bool needs_chunks, needs_row, wants_id;
    enum rank rank;
    int64_t old_number, used;
};

static struct order order_for(struct result *result)
{
    pthread_mutex_lock(&result->cache->lock);
    const struct order order = {.needs_chunks = !result->is_stored,
                                .needs_row = !result->is_removed,
                                .wants_id = result->wants_id && !result->is_removed,
                                .rank = result->rank,
                                .old_number = result->old_number,
                                .used = result->used};
    pthread_mutex_unlock(&result->cache->lock);
    return order;
}

static void replace(struct cache *cache, int64_t number)
{
    transaction_remove(cache, number, REMOVAL_REPLACED);
    orphan_delete(cache, number);
}

static void entrust(struct cache *cache, int64_t number, const char *build_id, enum rank rank)
{
    struct database *writer = &cache->writer;
    execute(writer, "UPDATE uses SET standing = ? WHERE result = ?", "ii", (int64_t)rank, number);
    execute(writer, "INSERT OR IGNORE INTO spares SELECT * FROM results WHERE number = ?", "i",
            number);
    loss_forget(cache, build_id);
}

/* Gives the result its ID, unless the database has a better one for it. True if it has it then. */
static bool write_id(const struct result *result, struct order order)
{
    struct cache *cache = result->cache;
    struct database *writer = &cache->writer;
    const struct result_facts *facts = &result->facts;
    const int64_t number = result->number;
    struct row row = row_of_id(writer, facts->build_id, facts->options);
    const int64_t earlier = row.number;
    const bool earlier_wins =
        row.state == ROW_SOUND && !is_discarded(cache, earlier) &&
        !facts_succeed(facts, order.old_number ?: INT64_MAX, &row.facts, earlier);
    row_end(&row);
    const int64_t winner = earlier_wins ? earlier : number;
    const enum rank rank = stronger_rank(order.rank, rank_of_number(writer, earlier));
    if (is_entrusted(rank))
        entrust(cache, winner, facts->build_id, rank);
    /* An upload that changes nothing is still a use, for `cache prune --older-than`. */
    execute(writer, "UPDATE uses SET used = max(used, ?) WHERE result = ?", "ii", order.used,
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

/* It commits now and then, for a short log. False if the bytes cannot be read. */
static bool write_chunks(const struct result *result, struct order order)
{
    struct cache *cache = result->cache;
    struct database *writer = &cache->writer;
    const struct result_facts *facts = &result->facts;
    uint8_t data[CHUNK_SIZE];
    execute(writer, "INSERT OR IGNORE INTO orphans VALUES (?)", "i", result->number);
    for (uint64_t offset = 0; offset < facts->size && writer->code == SQLITE_OK;
         offset += CHUNK_SIZE) {
        const size_t size = MIN(facts->size - offset, CHUNK_SIZE);
        if (order.old_number
                ? !remains_read(&cache->remains, order.old_number, facts, data, size, offset)
                : !read_all_at(result->descriptor, data, size, offset)) {
            database_fail(writer, SQLITE_IOERR);
            return false;
        }
        if (offset && offset % BATCH_BYTES == 0 && transaction_end(cache))
            transaction_begin(cache);
        chunk_write(writer, result->number, facts, offset, (struct span){data, size});
    }
    return true;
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

/* What is entrusted gets its rank with its ID. */
static void write_row(const struct result *result, struct order order)
{
    struct cache *cache = result->cache;
    const bool keeps_rank = order.old_number && !is_entrusted(order.rank);
    if (!is_upload(&result->facts) && !order.old_number)
        replace_same_input(cache, &result->facts);
    row_insert(&cache->writer, result->number, &result->facts,
               keeps_rank ? order.rank : RANK_ORDINARY, order.used ?: now_in_microseconds());
    execute(&cache->writer, "DELETE FROM orphans WHERE result = ?", "i", result->number);
}

static uint64_t room_for(const struct result_facts *facts)
{
    return with_page_overhead(facts->size) + facts->trace.size + strlen(facts->report);
}

bool store_fits_limit(struct result *result)
{
    const struct cache *cache = result->cache;
    return cache->bytes_in_use + room_for(&result->facts) <= cache->settings.size_limit;
}

/* What it adds to the cache, once the upload whose ID it takes has gone. */
static uint64_t net_room_for(const struct result *result, struct order order)
{
    const struct result_facts *facts = &result->facts;
    if (!order.wants_id)
        return room_for(facts);
    CLEANUP(row_end)
    struct row row = row_of_id(&result->cache->writer, facts->build_id, facts->options);
    const bool replaces = row.state == ROW_SOUND && !facts_are_better(&row.facts, facts) &&
                          is_entrusted(rank_of_number(&result->cache->writer, row.number));
    return room_for(facts) - (replaces ? MIN(room_for(&row.facts), room_for(facts)) : 0);
}

static void prepare_room(struct result *result, uint64_t needed)
{
    struct cache *cache = result->cache;
    if (!store_fits_limit(result)) {
        orphans_sweep(cache);
        eviction_prepare(cache);
    }
    const bool is_disk_short = files_free_space(&cache->files) < needed + 2 * LARGEST_LOG;
    if (is_disk_short)
        shrink_file(cache);
    /* A rescue is work that frees space, so it may draw on the reserve. */
    if (is_disk_short && result->old_number)
        files_release_reserve(&cache->files);
    else
        files_take_reserve(&cache->files);
}

/* A large result commits its evictions with its first batch, so the disk is asked beforehand. */
static bool fits_on_disk(struct cache *cache, uint64_t needed)
{
    const uint64_t reusable = file_bytes(&cache->writer) - bytes_in_use(&cache->writer);
    const uint64_t growth = needed - MIN(needed, reusable);
    return growth + MIN(needed, LARGEST_LOG) <= files_free_space(&cache->files);
}

/* Takes back the batches that were committed, and their room. What is left stays an orphan. */
static void give_up(struct result *result, struct order order, struct error *error)
{
    struct database *writer = &result->cache->writer;
    database_verdict(writer, error);
    if (order.needs_chunks)
        chunks_delete(writer, result->number, ALL_CHUNKS);
    database_forgive(writer);
    if (error->number == ENOSPC)
        shrink_after_failure(result->cache);
    if (error->number == ENOSPC && is_upload(&result->facts))
        error_reword(error, "%s. Free some of that disk, or use " WAYS_TO_MAKE_ROOM,
                     error->message);
    error_prefix(error, result->cache->files.path);
}

static bool refuse_for_size(struct cache *cache, uint64_t needed, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    transaction_undo(cache);
    const uint64_t entrusted = entrusted_bytes(&cache->writer);
    database_forgive(&cache->writer);
    buffer_printf(&text, "there is no room for it in the cache: it needs ");
    append_size(&text, needed);
    buffer_printf(&text, " of ");
    append_size(&text, cache->settings.size_limit);
    if (entrusted) {
        buffer_printf(&text, ", and uploads, which are never evicted, take ");
        append_size(&text, entrusted);
        buffer_printf(&text, " besides their records");
    }
    return fail(error, ERROR_LIMIT,
                "%s. Raise --cache-size (a mount's with `gsymfs restart --reconfigure`)%s",
                buffer_string(&text), entrusted ? ", or use " WAYS_TO_MAKE_ROOM : "");
}

bool store_result(struct result *result, struct error *error)
{
    struct cache *cache = result->cache;
    struct database *writer = &cache->writer;
    CLEANUP(evicted_deinit) struct evicted evicted = {0};
    const struct order order = order_for(result);
    const uint64_t needed = room_for(&result->facts);
    bool has_bytes = true;
    if (order.needs_chunks)
        prepare_room(result, needed);
    transaction_begin(cache);
    if (order.needs_chunks) {
        if (!order.old_number &&
            !evict_for(cache, net_room_for(result, order), is_upload(&result->facts), &evicted) &&
            writer->code == SQLITE_OK)
            return refuse_for_size(cache, needed, error);
        if (!fits_on_disk(cache, needed))
            database_fail(writer, SQLITE_FULL);
        has_bytes = write_chunks(result, order);
    }
    if (order.needs_row &&
        !execute(writer, "SELECT 1 FROM results WHERE number = ?", "i", result->number))
        write_row(result, order);
    const bool has_lost_id = order.wants_id && !write_id(result, order);
    if (!transaction_end(cache)) {
        give_up(result, order, error);
        if (order.old_number && !has_bytes)
            error->kind = ERROR_DAMAGED;
        return false;
    }
    evicted_report(cache, &evicted);
    pthread_mutex_lock(&cache->lock);
    result->is_stored = true;
    memory_leave_old_file(result);
    if (has_lost_id)
        memory_unpublish(result);
    pthread_mutex_unlock(&cache->lock);
    return true;
}

bool store_rank_for_successor(struct result *result, struct error *error)
{
    struct cache *cache = result->cache;
    transaction_begin(cache);
    write_id(result, order_for(result));
    transaction_end(cache);
    if (!database_verdict(&cache->writer, error))
        return false;
    pthread_mutex_lock(&cache->lock);
    result->is_replaced = true;
    memory_mark_removed(result);
    pthread_mutex_unlock(&cache->lock);
    return true;
}
