/* The thread that stores results and tidies the file, so that no reader waits for either. */
#include "cache/state.h"

#include "convert/base/system.h"

/* Results that cannot be stored are served from memory for a while, within these bounds. */
#define MAX_UNSTORED_BYTES (256 * MIB)
enum { MAX_UNSTORED = 128, UNSTORED_SECONDS = 300 };

/* In seconds: how long the writer must be idle to tidy up, and how often it saves last uses. */
#define TIDY_DELAY 0.2
#define TOUCH_INTERVAL 10.0

/* Pages, cell headers and indexes take room too. */
static uint64_t room_for(const struct result_facts *facts)
{
    return facts->size + facts->size / 64 + facts->trace.size + strlen(facts->report) + 16 * KIB;
}

static void remove_all(struct cache *cache, sqlite3_stmt *numbers_query)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    query_numbers(&cache->writer, numbers_query, &numbers);
    VECTOR_EACH (number, &numbers)
        remove_result(cache, *number);
}

static void write_row(const struct result *result)
{
    struct cache *cache = result->cache;
    struct database *writer = &cache->writer;
    const struct result_facts *facts = &result->facts;
    remove_all(cache, query(writer,
                            "SELECT number FROM results WHERE identity = ? AND variant = ? AND "
                            "maker = ? AND NOT EXISTS (SELECT 1 FROM ids WHERE result = number)",
                            "tti", facts->identity, facts->variant, (int64_t)facts->maker));
    execute(writer, "INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            "itttttiiiiiitb", result->number, facts->identity, facts->variant, facts->options,
            facts->build_id, facts->source, (int64_t)facts->maker, (int64_t)facts->revision,
            (int64_t)facts->quality, (int64_t)facts->size, (int64_t)facts->digest, facts->created,
            facts->report, facts->trace);
    execute(writer, "INSERT INTO uses VALUES (?, ?, ?, ?)", "iiii", result->number,
            (int64_t)(facts->identity[0] ? STANDING_ORDINARY : STANDING_PRECIOUS),
            now_in_microseconds(), (int64_t)facts->size);
    execute(writer, "DELETE FROM orphans WHERE result = ?", "i", result->number);
}

static void write_name(const struct result *result, bool pin)
{
    struct cache *cache = result->cache;
    struct database *writer = &cache->writer;
    const int64_t earlier =
        execute(writer, "SELECT result FROM ids WHERE build_id = ? AND options = ?", "tt",
                result->facts.build_id, result->facts.options);
    if (pin || execute(writer, "SELECT standing FROM uses WHERE result = ?", "i", earlier) ==
                   STANDING_PINNED)
        execute(writer, "UPDATE uses SET standing = ? WHERE result = ?", "ii",
                (int64_t)STANDING_PINNED, result->number);
    if (earlier && earlier != result->number)
        remove_result(cache, earlier);
    execute(writer, "INSERT OR REPLACE INTO ids VALUES (?, ?, ?)", "tti", result->facts.build_id,
            result->facts.options, result->number);
}

/* What was asked of the writer when it took up a result. */
struct order {
    bool store, name, pin;
    uint32_t requests;
};

static bool carry_out(struct result *result, struct order order, struct error *error)
{
    struct cache *cache = result->cache;
    struct database *writer = &cache->writer;
    database_script(writer, "BEGIN IMMEDIATE");
    const bool fits =
        !order.store || make_room(cache, room_for(&result->facts), cache->settings.size_limit);
    if (fits && order.store) {
        write_chunks(result);
        write_row(result);
    }
    if (fits && order.name)
        write_name(result, order.pin);
    end_removals(cache);
    if (database_verdict(writer, error))
        return fits ||
               fail(error, ERROR_LIMIT, "there is no room for it in the cache (see --cache-size)");
    struct error ignored;
    if (order.store)
        delete_chunks(cache, result->number);
    database_verdict(writer, &ignored);
    return fail_in(error, cache->path);
}

/* Needs `lock`, and lets go of it meanwhile. */
static void work_on(struct result *result)
{
    struct cache *cache = result->cache;
    const bool is_wanted = !result->is_removed && !result->refusal;
    const struct order order = {!result->is_stored, result->wants_name, result->wants_pin,
                                result->requests};
    struct error error;
    pthread_mutex_unlock(&cache->lock);
    pthread_mutex_lock(&cache->write_lock);
    /* A result may have been removed while the lock was awaited. */
    const bool is_done =
        is_wanted &&
        (order.store ||
         execute(&cache->writer, "SELECT 1 FROM uses WHERE result = ?", "i", result->number)) &&
        carry_out(result, order, &error);
    const bool is_refused = is_wanted && order.store && !is_done;
    if (is_refused) {
        cache->unstored++;
        cache_log(cache, "%s: its result is served but not kept: %s", result->facts.source,
                  error.message);
    } else if (is_done) {
        pthread_rwlock_wrlock(&result->spool_lock);
        close_descriptor(&result->spool);
        pthread_rwlock_unlock(&result->spool_lock);
    }
    pthread_mutex_lock(&cache->lock);
    cache->is_damaged |= cache->writer.is_damaged;
    pthread_mutex_unlock(&cache->write_lock);
    result->is_stored |= is_done;
    result->recent_until = clock_seconds() + UNSTORED_SECONDS;
    if (is_refused && (result->refusal = malloc(sizeof error)))
        *result->refusal = error;
    if (result->requests != order.requests)
        return;
    result->has_work = false;
    cache->queued--;
    cache->queued_bytes -= result->facts.size;
    pthread_cond_broadcast(&cache->did_work);
}

/* Needs `lock`. The newest unstored result stays, however large. */
static void trim_recent(struct cache *cache)
{
    const double now = clock_seconds();
    uint64_t bytes = 0;
    size_t count = 0;
    for (struct result *result = TAILQ_LAST(&cache->recent, result_queue), *older; result;
         result = older) {
        older = TAILQ_PREV(result, result_queue, in_recent);
        if (result->has_work)
            continue;
        const bool has_room = count == 0 || (count < MAX_UNSTORED &&
                                             bytes + result->facts.size <= MAX_UNSTORED_BYTES);
        if (result->is_stored || result->is_removed || !has_room || now > result->recent_until) {
            drop_recent(result);
        } else {
            count++;
            bytes += result->facts.size;
        }
    }
}

/* Needs write_lock. What cannot be removed stays doomed, so that it is not served. */
static void remove_doomed(struct cache *cache)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    pthread_mutex_lock(&cache->lock);
    VECTOR_EACH (number, &cache->doomed)
        if (!vector_push(&numbers, *number))
            break;
    pthread_mutex_unlock(&cache->lock);
    database_script(&cache->writer, "BEGIN IMMEDIATE");
    VECTOR_EACH (number, &numbers)
        remove_result(cache, *number);
    save_touches(cache);
    make_room(cache, 0, cache->settings.size_limit);
    end_removals(cache);
    pthread_mutex_lock(&cache->lock);
    if (cache->writer.code == SQLITE_OK && numbers.count) {
        cache->doomed.count -= numbers.count;
        memmove(cache->doomed.items, cache->doomed.items + numbers.count,
                cache->doomed.count * sizeof(int64_t));
    }
    pthread_mutex_unlock(&cache->lock);
}

/* Needs `lock`, and lets go of it meanwhile. */
static void tidy(struct cache *cache, bool is_idle)
{
    struct error error;
    const bool is_damaged = cache->is_damaged;
    pthread_mutex_unlock(&cache->lock);
    pthread_mutex_lock(&cache->write_lock);
    if (!is_damaged) {
        remove_doomed(cache);
        database_verdict(&cache->writer, &error);
    }
    if (!is_damaged && is_idle) {
        shrink_file(cache);
        database_verdict(&cache->writer, &error);
    }
    pthread_mutex_lock(&cache->read_lock);
    pthread_mutex_lock(&cache->lock);
    if (is_damaged || cache->writer.is_damaged) {
        if (!replace_damaged_file(cache, &error))
            cache_log(cache, "%s: %s", cache->path, error.message);
        cache->is_damaged = false;
    }
    pthread_mutex_unlock(&cache->read_lock);
    pthread_mutex_unlock(&cache->write_lock);
}

static struct result *next_work(struct cache *cache)
{
    struct result *result = TAILQ_FIRST(&cache->recent);
    while (result && !result->has_work)
        result = TAILQ_NEXT(result, in_recent);
    return result;
}

void *run_writer(void *context)
{
    struct cache *cache = context;
    bool is_untidy = true;
    double last_tidy = 0;
    pthread_mutex_lock(&cache->lock);
    while (!cache->is_stopping) {
        struct result *result = next_work(cache);
        if (cache->is_damaged ||
            (result && cache->doomed.count && clock_seconds() > last_tidy + TIDY_DELAY)) {
            tidy(cache, false);
            last_tidy = clock_seconds();
        } else if (result) {
            work_on(result);
            is_untidy = true;
        } else if (condition_wait_until(&cache->has_work, &cache->lock,
                                        clock_seconds() +
                                            (is_untidy ? TIDY_DELAY : TOUCH_INTERVAL))) {
            is_untidy = true;
        } else if (is_untidy || cache->touches.count || cache->doomed.count) {
            tidy(cache, true);
            is_untidy = false;
        }
        trim_recent(cache);
    }
    if (cache->touches.count || cache->doomed.count)
        tidy(cache, false);
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}

void cache_flush(struct cache *cache, double deadline)
{
    pthread_mutex_lock(&cache->lock);
    while (cache->queued && condition_wait_until(&cache->did_work, &cache->lock, deadline)) {
    }
    pthread_mutex_unlock(&cache->lock);
}

bool cache_await(struct result *result, struct error *error)
{
    struct cache *cache = result->cache;
    pthread_mutex_lock(&cache->lock);
    while (result->has_work)
        pthread_cond_wait(&cache->did_work, &cache->lock);
    const bool is_stored =
        result->is_stored || fail(error, result->refusal ? result->refusal->kind : ERROR_SYSTEM,
                                  "the result is not kept: %s",
                                  result->refusal ? result->refusal->message : "it was removed");
    pthread_mutex_unlock(&cache->lock);
    if (!is_stored)
        return false;
    /* A commit is synced only by a checkpoint. */
    pthread_mutex_lock(&cache->write_lock);
    if (cache->writer.connection)
        database_script(&cache->writer, "PRAGMA wal_checkpoint(FULL)");
    const bool is_synced = database_verdict(&cache->writer, error);
    pthread_mutex_unlock(&cache->write_lock);
    return is_synced;
}
