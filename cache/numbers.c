#include "cache/numbers.h"

#include "cache/chunks.h"
#include "cache/memory.h"
#include "cache/transaction.h"

int64_t numbers_next(struct cache *cache)
{
    return ++cache->last_number;
}

static int64_t highest_number(struct database *database)
{
    const int64_t result = execute(database, "SELECT max(number) FROM main.results", "");
    const int64_t orphan = execute(database, "SELECT max(result) FROM orphans", "");
    return MAX(result, orphan);
}

void numbers_skip_to(struct cache *cache, int64_t number)
{
    pthread_mutex_lock(&cache->lock);
    cache->last_number = MAX(cache->last_number, number);
    pthread_mutex_unlock(&cache->lock);
}

int64_t numbers_continue_after(struct cache *cache, struct database *database)
{
    const int64_t highest = highest_number(database);
    numbers_skip_to(cache, highest);
    return highest;
}

void numbers_adopt(struct cache *cache, int64_t last_known)
{
    /* With OR FAIL, SQLite keeps no undo log of a statement in memory. */
    static const char *const updates[] = {
        "UPDATE OR FAIL results SET number = number + ? WHERE number > ?",
        "UPDATE OR FAIL spares SET number = number + ? WHERE number > ?",
        "UPDATE OR FAIL uses SET result = result + ? WHERE result > ?",
        "UPDATE OR FAIL ids SET result = result + ? WHERE result > ?",
        "UPDATE OR FAIL orphans SET result = result + ? WHERE result > ?",
    };
    struct database *writer = &cache->writer;
    const int64_t highest = highest_number(writer);
    if (highest <= last_known)
        return;
    pthread_mutex_lock(&cache->lock);
    const int64_t shift = MAX(cache->last_number, highest);
    cache->last_number = shift + highest;
    pthread_mutex_unlock(&cache->lock);
    transaction_begin(cache);
    for (size_t i = 0; i < COUNT_OF(updates); i++)
        execute(writer, updates[i], "ii", shift, last_known);
    execute(writer, "UPDATE OR FAIL chunks SET key = key + ? WHERE key >= ?", "ii",
            chunk_key(shift, 0), chunk_key(last_known + 1, 0));
    transaction_end(cache);
}

/* Deletes at most `limit` of an orphan's rows, and gives how many. */
static size_t delete_part(struct cache *cache, int64_t number, size_t limit)
{
    pthread_mutex_lock(&cache->lock);
    const bool is_held = memory_is_held(cache, number);
    pthread_mutex_unlock(&cache->lock);
    if (is_held)
        return 0;
    const size_t count = chunks_delete(&cache->writer, number, limit);
    if (count == limit)
        return count;
    execute(&cache->writer, "DELETE FROM orphans WHERE result = ?", "i", number);
    return count + 1;
}

void orphan_delete(struct cache *cache, int64_t number)
{
    delete_part(cache, number, ALL_CHUNKS);
}

static bool sweep_some(struct cache *cache, const void *context, size_t done, size_t amount)
{
    (void)context;
    (void)done;
    for (int64_t number = 0; amount > 0;) {
        number = execute(&cache->writer,
                         "SELECT result FROM orphans WHERE result > ? AND NOT EXISTS "
                         "(SELECT 1 FROM results WHERE number = result) ORDER BY result",
                         "i", number);
        if (!number)
            return false;
        amount -= delete_part(cache, number, amount);
    }
    return true;
}

void orphans_sweep(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    cache->has_free_orphans = false;
    pthread_mutex_unlock(&cache->lock);
    if (execute(&cache->writer, "SELECT 1 FROM orphans", ""))
        write_in_steps(cache, sweep_some, NULL);
}
