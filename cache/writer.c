#include "cache/writer.h"

#include "cache/attach.h"
#include "cache/eviction.h"
#include "cache/memory.h"
#include "cache/numbers.h"
#include "cache/store.h"
#include "cache/transaction.h"
#include "convert/base/system.h"

#include <sys/stat.h>

/* Results that cannot be stored are served from memory for a while, within these bounds. */
#define MAX_UNSTORED_BYTES (256 * MIB)
enum { MAX_UNSTORED = 128, UNSTORED_SECONDS = 300 };

/* In seconds: how long the writer must be idle to tidy up, and how often it does so anyway. */
#define TIDY_DELAY 0.2
#define TIDY_INTERVAL 10.0

/* The result becomes the newest of the pending ones, so IDs are written in the order of events. */
void writer_request(struct result *result)
{
    struct cache *cache = result->cache;
    if (result->is_pending)
        TAILQ_REMOVE(&cache->pending, result, in_pending);
    else
        memory_retain(result);
    TAILQ_INSERT_TAIL(&cache->pending, result, in_pending);
    if (!result->has_work) {
        cache->queued++;
        cache->queued_bytes += result->facts.size;
    }
    result->is_pending = true;
    result->has_work = true;
    result->requests++;
    pthread_cond_signal(&cache->has_work);
}

static void drop_pending(struct cache *cache, struct result *result)
{
    TAILQ_REMOVE(&cache->pending, result, in_pending);
    result->is_pending = false;
    memory_release(result);
}

/* Needs `lock`. */
static void record_refusal(struct result *result, const struct error *error)
{
    if (!result->refusal)
        result->refusal = malloc(sizeof *error);
    if (result->refusal)
        *result->refusal = *error;
    result->pending_until = clock_seconds() + UNSTORED_SECONDS;
}

/* Needs write_lock. Gives the number of requests that it has dealt with. */
static uint32_t carry_out(struct result *result)
{
    struct cache *cache = result->cache;
    struct error error;
    const bool can_write = attach_for_writing(cache, &error);
    pthread_mutex_lock(&cache->lock);
    const struct order order = {!result->is_stored, result->wants_id, result->wants_pin};
    const uint32_t requests = result->requests;
    const bool is_removed = result->is_removed;
    const bool was_refused = result->refusal != NULL;
    pthread_mutex_unlock(&cache->lock);
    if (is_removed)
        return requests;
    const bool is_done = can_write && store_result(result, order, &error);
    if (is_done) {
        pthread_rwlock_wrlock(&result->descriptor_lock);
        result_close_descriptor(result);
        pthread_rwlock_unlock(&result->descriptor_lock);
    } else if (!was_refused) {
        cache->unstored++;
        cache_log(cache, "%s: its result is served but not kept: %s", result->facts.source,
                  error.message);
    }
    pthread_mutex_lock(&cache->lock);
    if (is_done) {
        result->is_stored = true;
        free(result->refusal);
        result->refusal = NULL;
    } else {
        record_refusal(result, &error);
    }
    cache->is_damaged |= can_write && cache->writer.is_damaged;
    pthread_mutex_unlock(&cache->lock);
    return requests;
}

/* Needs `lock`, and lets go of it meanwhile. */
static void work_on(struct cache *cache, struct result *result)
{
    pthread_mutex_unlock(&cache->lock);
    pthread_mutex_lock(&cache->write_lock);
    const uint32_t requests = carry_out(result);
    pthread_mutex_lock(&cache->lock);
    pthread_mutex_unlock(&cache->write_lock);
    if (result->requests != requests)
        return;
    result->has_work = false;
    cache->queued--;
    cache->queued_bytes -= result->facts.size;
    pthread_cond_broadcast(&cache->did_work);
}

/* Needs `lock`. The newest refused result stays, however large. */
static void trim_pending(struct cache *cache)
{
    const double now = clock_seconds();
    uint64_t bytes = 0;
    size_t count = 0;
    for (struct result *result = TAILQ_LAST(&cache->pending, result_queue), *older; result;
         result = older) {
        older = TAILQ_PREV(result, result_queue, in_pending);
        if (result->has_work)
            continue;
        const bool is_wanted =
            result->refusal && !result->is_removed && now <= result->pending_until;
        const bool fits = count < MAX_UNSTORED &&
                          bytes + result->facts.size <= memory_bound(cache, MAX_UNSTORED_BYTES);
        if (is_wanted && (fits || count == 0)) {
            count++;
            bytes += result->facts.size;
        } else {
            drop_pending(cache, result);
        }
    }
}

/* Needs write_lock. What cannot be removed stays on the list, so that it is not served. */
static void remove_discarded(struct cache *cache)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    number_list *discarded = &cache->discarded;
    pthread_mutex_lock(&cache->lock);
    VECTOR_EACH (number, discarded)
        if (!vector_push(&numbers, *number))
            break;
    pthread_mutex_unlock(&cache->lock);
    remove_results(cache, &numbers);
    if (cache->writer.code != SQLITE_OK || !numbers.count)
        return;
    pthread_mutex_lock(&cache->lock);
    discarded->count -= numbers.count;
    memmove(discarded->items, discarded->items + numbers.count, discarded->count * sizeof(int64_t));
    pthread_mutex_unlock(&cache->lock);
}

/* Needs write_lock. */
static void tidy_file(struct cache *cache, bool is_idle)
{
    struct error ignored;
    /* A file that is only read is tried again when there is something to write. */
    if (!cache->writer.connection || !attach_for_writing(cache, &ignored))
        return;
    remove_discarded(cache);
    orphans_sweep(cache);
    eviction_prepare(cache);
    evict_down_to(cache, cache->settings.size_limit);
    database_forgive(&cache->writer);
    if (is_idle && !cache->writer.is_damaged)
        shrink_file(cache);
    database_forgive(&cache->writer);
    if (cache->writer.is_damaged)
        attach_for_writing(cache, &ignored);
}

/* Needs `lock`, and lets go of it meanwhile. */
static void tidy(struct cache *cache, bool is_idle)
{
    pthread_mutex_unlock(&cache->lock);
    pthread_mutex_lock(&cache->write_lock);
    tidy_file(cache, is_idle);
    pthread_mutex_lock(&cache->lock);
    if (!cache->is_writable)
        cache->is_damaged = false;
    pthread_mutex_unlock(&cache->write_lock);
}

static struct result *next_work(struct cache *cache)
{
    struct result *result = TAILQ_FIRST(&cache->pending);
    while (result && !result->has_work)
        result = TAILQ_NEXT(result, in_pending);
    return result;
}

static void *run_writer(void *context)
{
    struct cache *cache = context;
    double last_tidy = 0;
    double delay = TIDY_DELAY;
    pthread_mutex_lock(&cache->lock);
    while (!cache->is_stopping) {
        struct result *result = next_work(cache);
        const bool has_litter = cache->discarded.count || cache->has_free_orphans;
        const bool is_overdue = result && has_litter && clock_seconds() > last_tidy + TIDY_DELAY;
        if (cache->is_damaged || is_overdue) {
            tidy(cache, false);
            last_tidy = clock_seconds();
        } else if (result) {
            work_on(cache, result);
            delay = TIDY_DELAY;
        } else if (condition_wait_until(&cache->has_work, &cache->lock, clock_seconds() + delay)) {
            delay = TIDY_DELAY;
        } else {
            tidy(cache, true);
            delay = TIDY_INTERVAL;
        }
        trim_pending(cache);
    }
    tidy(cache, false);
    pthread_mutex_unlock(&cache->lock);
    return NULL;
}

bool writer_start(struct cache *cache)
{
    cache->has_thread = pthread_create(&cache->thread, NULL, run_writer, cache) == 0;
    return cache->has_thread;
}

void writer_stop(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    cache->is_stopping = true;
    pthread_cond_signal(&cache->has_work);
    pthread_mutex_unlock(&cache->lock);
    if (cache->has_thread)
        pthread_join(cache->thread, NULL);
    for (struct result *result = TAILQ_FIRST(&cache->pending), *next; result; result = next) {
        next = TAILQ_NEXT(result, in_pending);
        drop_pending(cache, result);
    }
}

void cache_flush(struct cache *cache, double deadline)
{
    pthread_mutex_lock(&cache->lock);
    while (cache->queued && condition_wait_until(&cache->did_work, &cache->lock, deadline)) {
    }
    pthread_mutex_unlock(&cache->lock);
}

void cache_hand_over(struct cache *cache, double deadline)
{
    struct stat status;
    cache_flush(cache, deadline);
    if (stat(cache->settings.path, &status) == 0 &&
        cache_owns_file(cache, status.st_dev, status.st_ino))
        return;
    pthread_mutex_lock(&cache->lock);
    tidy(cache, false);
    pthread_mutex_unlock(&cache->lock);
}
