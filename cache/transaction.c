#include "cache/transaction.h"

#include "cache/memory.h"
#include "convert/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_STEP = 4096, STEP_DIVISOR = 4 };

static uint64_t bytes_of_pages(struct database *database, const char *count_sql)
{
    const int64_t count = execute(database, count_sql, "");
    return (uint64_t)(count * execute(database, "PRAGMA page_size", ""));
}

uint64_t file_bytes(struct database *database)
{
    return bytes_of_pages(database, "PRAGMA page_count");
}

uint64_t bytes_in_use(struct database *database)
{
    return file_bytes(database) - bytes_of_pages(database, "PRAGMA freelist_count");
}

void transaction_begin(struct cache *cache)
{
    database_script(&cache->writer, "BEGIN IMMEDIATE");
}

/* A commit that fits in the log but not in the file would leave a log that cannot be emptied. */
static void allocate_growth(struct cache *cache)
{
    struct stat status;
    const off_t size = (off_t)file_bytes(&cache->writer);
    if (fstat(cache->files.database, &status) != 0 || size <= status.st_size)
        return;
    const off_t growth = size - status.st_size;
    if (fallocate(cache->files.database, FALLOC_FL_KEEP_SIZE, status.st_size, growth) == 0)
        return;
    if (errno == ENOSPC || errno == EDQUOT)
        database_fail(&cache->writer, SQLITE_FULL);
}

/* Needs `lock`. */
static void follow_removal(struct cache *cache, int64_t number, enum removal removal)
{
    struct result *result = memory_find_number(cache, number);
    if (!result || result->is_removed)
        return;
    /* It was published meanwhile, so the writer will give it a row again. */
    if (removal == REMOVAL_REPLACED && result->is_published && result->has_work)
        return;
    result->is_replaced = removal == REMOVAL_REPLACED;
    memory_mark_removed(result);
}

static void end_removals(struct cache *cache, bool is_committed)
{
    pthread_mutex_lock(&cache->lock);
    if (is_committed && cache->removing.count) {
        for (size_t i = 0; i < cache->removing.capacity; i++) {
            const struct table_slot slot = cache->removing.slots[i];
            if (slot.value)
                follow_removal(cache, (int64_t)slot.key, (enum removal)slot.value);
        }
        cache->generation++;
        cache->has_free_orphans = true;
    }
    table_deinit(&cache->removing);
    pthread_cond_broadcast(&cache->did_remove);
    pthread_mutex_unlock(&cache->lock);
}

bool transaction_end(struct cache *cache)
{
    allocate_growth(cache);
    const uint64_t in_use = bytes_in_use(&cache->writer);
    database_end_transaction(&cache->writer);
    const bool is_committed = cache->writer.code == SQLITE_OK;
    if (is_committed)
        cache->bytes_in_use = in_use;
    end_removals(cache, is_committed);
    return is_committed;
}

void transaction_undo(struct cache *cache)
{
    const int code = cache->writer.code;
    database_fail(&cache->writer, SQLITE_ABORT);
    transaction_end(cache);
    cache->writer.code = code;
}

void transaction_remove(struct cache *cache, int64_t number, enum removal removal)
{
    struct database *writer = &cache->writer;
    pthread_mutex_lock(&cache->lock);
    if (!table_set(&cache->removing, (uint64_t)number, removal))
        database_fail(writer, SQLITE_NOMEM);
    /* From here on, only a result that is held already can gain a holder. */
    struct result *result = memory_find_number(cache, number);
    if (result && !result->references)
        memory_forget(result);
    pthread_mutex_unlock(&cache->lock);
    execute(writer, "DELETE FROM ids WHERE result = ?", "i", number);
    execute(writer, "DELETE FROM uses WHERE result = ?", "i", number);
    execute(
        writer,
        "WITH last AS (SELECT build_id FROM results r WHERE number = ?1 AND NOT EXISTS "
        "(SELECT 1 FROM results WHERE build_id = r.build_id AND number != ?1)) DELETE FROM notes "
        "WHERE name IN (SELECT build_id FROM last UNION SELECT build_id || '" SECOND_NOTE
        "' FROM last)",
        "i", number);
    execute(writer, "DELETE FROM spares WHERE number = ?", "i", number);
    execute(writer, "DELETE FROM results WHERE number = ?", "i", number);
    execute(writer, "INSERT OR IGNORE INTO orphans VALUES (?)", "i", number);
}

static void empty_log(struct cache *cache)
{
    database_script(&cache->writer, "PRAGMA wal_checkpoint(TRUNCATE)");
}

void write_in_steps(struct cache *cache, work_step *step, const void *context)
{
    struct database *writer = &cache->writer;
    size_t done = 0;
    size_t amount = LARGEST_STEP;
    bool has_all_room = false;
    while (writer->code == SQLITE_OK) {
        transaction_begin(cache);
        const bool has_more = step(cache, context, done, amount);
        if (transaction_end(cache)) {
            if (!has_more)
                return;
            done += amount;
            has_all_room = false;
            continue;
        }
        if (has_all_room)
            amount /= STEP_DIVISOR;
        if (writer->code != SQLITE_FULL || amount == 0)
            return;
        database_forgive(writer);
        files_release_reserve(&cache->files);
        empty_log(cache);
        has_all_room = true;
    }
}

struct parts {
    size_t count;
    work_part *write;
    const void *context;
};

static bool write_some(struct cache *cache, const void *context, size_t done, size_t amount)
{
    const struct parts *parts = context;
    const size_t end = MIN(done + amount, parts->count);
    for (size_t i = done; i < end; i++)
        parts->write(cache, parts->context, i);
    return end < parts->count;
}

void write_each(struct cache *cache, size_t count, work_part *write, const void *context)
{
    if (count)
        write_in_steps(cache, write_some, &(struct parts){count, write, context});
}

static void remove_one(struct cache *cache, const void *numbers, size_t index)
{
    transaction_remove(cache, ((const int64_t *)numbers)[index], REMOVAL_PLAIN);
}

void remove_results(struct cache *cache, const number_list *numbers)
{
    write_each(cache, numbers->count, remove_one, numbers->items);
}

static bool free_some_pages(struct cache *cache, const void *context, size_t done, size_t amount)
{
    (void)context;
    (void)done;
    char sql[sizeof "PRAGMA incremental_vacuum(4294967295)"];
    format_array(sql, "PRAGMA incremental_vacuum(%zu)", amount);
    const int64_t before = execute(&cache->writer, "PRAGMA freelist_count", "");
    database_script(&cache->writer, sql);
    const int64_t after = execute(&cache->writer, "PRAGMA freelist_count", "");
    return after > 0 && after < before;
}

void shrink_file(struct cache *cache)
{
    if (execute(&cache->writer, "PRAGMA freelist_count", ""))
        write_in_steps(cache, free_some_pages, NULL);
    empty_log(cache);
    files_take_reserve(&cache->files);
    sqlite.sqlite3_db_release_memory(cache->writer.connection);
}

/* A log that stayed could be damaged, and its sound start would then undo the later commits. */
void sync_file(struct cache *cache)
{
    const bool is_busy = execute(&cache->writer, "PRAGMA wal_checkpoint(TRUNCATE)", "");
    if (is_busy)
        database_fail(&cache->writer, SQLITE_BUSY);
}

/* Once the log is empty, what is allocated past the file's end was meant for that commit. */
void shrink_after_failure(struct cache *cache)
{
    struct stat status;
    sync_file(cache);
    if (database_forgive(&cache->writer) && fstat(cache->files.database, &status) == 0)
        (void)!ftruncate(cache->files.database, status.st_size);
    shrink_file(cache);
    database_forgive(&cache->writer);
}
