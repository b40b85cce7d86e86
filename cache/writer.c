#include "cache/writer.h"

#include "cache/attach.h"
#include "cache/eviction.h"
#include "cache/losses.h"
#include "cache/memory.h"
#include "cache/numbers.h"
#include "cache/rescue.h"
#include "cache/store.h"
#include "cache/transaction.h"
#include "convert/base/system.h"

/* Results that cannot be stored are served from memory for a while, within these bounds. */
#define MAX_UNSTORED_BYTES (256 * MIB)
enum { MAX_UNSTORED = 128, UNSTORED_SECONDS = 300 };

/* In seconds: how long the writer must be idle to tidy up, and how often it does so anyway. */
#define TIDY_DELAY 0.2
#define TIDY_INTERVAL 10.0

/* In seconds: after each turn of a rescue, for others to take write_lock; and while it is stuck. */
#define RESCUE_BREATH 0.0002
#define RESCUE_RETRY 1.0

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
    const uint32_t requests = result->requests;
    const bool is_removed = result->is_removed;
    const bool was_refused = result->refusal != NULL;
    pthread_mutex_unlock(&cache->lock);
    if (is_removed)
        return requests;
    const bool is_done = can_write && store_result(result, &error);
    if (is_done) {
        pthread_rwlock_wrlock(&result->descriptor_lock);
        result_close_descriptor(result);
        pthread_rwlock_unlock(&result->descriptor_lock);
    } else if (!was_refused && !is_upload(&result->facts)) {
        cache->unstored++;
        cache_log(cache, "%s: its result is served but not kept: %s", result->facts.source,
                  error.message);
    }
    pthread_mutex_lock(&cache->lock);
    if (is_done) {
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
    pthread_cond_broadcast(&cache->did_work);
}

/* Needs `lock`, and lets go of it meanwhile. */
static void take_rescue_turn(struct cache *cache)
{
    struct rescue *rescue = &cache->rescue;
    struct error error;
    const bool was_at_risk = rescue->is_at_risk;
    pthread_mutex_unlock(&cache->lock);
    pthread_mutex_lock(&cache->write_lock);
    const bool goes_on = attach_for_writing(cache, &error) && rescue_go_on(cache, &error);
    const bool is_safe = was_at_risk && !rescue_is_at_risk(cache);
    const bool is_under_way = cache->remains.files.count > 0;
    if (is_under_way && !goes_on && !rescue->has_complained) {
        rescue->has_complained = true;
        cache_log(cache, "the rescue waits, and its results are served from the old file: %s",
                  error.message);
    }
    pthread_mutex_lock(&cache->lock);
    pthread_mutex_unlock(&cache->write_lock);
    rescue->is_at_risk &= !is_safe;
    if (!is_under_way && !rescue->is_at_risk)
        rescue->due = NEVER;
    else
        rescue->due = goes_on ? 0 : clock_seconds() + RESCUE_RETRY;
    pthread_cond_broadcast(&cache->did_work);
    condition_wait_until(&cache->has_work, &cache->lock, clock_seconds() + RESCUE_BREATH);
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
    double idle_tidy = clock_seconds() + TIDY_DELAY;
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
            idle_tidy = clock_seconds() + TIDY_DELAY;
        } else if (cache->rescue.due == 0 ||
                   condition_wait_until(&cache->has_work, &cache->lock,
                                        MIN(idle_tidy, cache->rescue.due))) {
            idle_tidy = clock_seconds() + TIDY_DELAY;
        } else if (clock_seconds() >= idle_tidy) {
            tidy(cache, true);
            idle_tidy = clock_seconds() + TIDY_INTERVAL;
        }
        if (clock_seconds() >= cache->rescue.due)
            take_rescue_turn(cache);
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

void writer_hurry_rescue(struct cache *cache)
{
    cache->rescue.due = 0;
    pthread_cond_signal(&cache->has_work);
}

void cache_flush(struct cache *cache, double deadline)
{
    pthread_mutex_lock(&cache->lock);
    if (cache->rescue.due != NEVER)
        writer_hurry_rescue(cache);
    while ((cache->queued || cache->is_damaged || cache->rescue.due == 0) &&
           condition_wait_until(&cache->did_work, &cache->lock, deadline)) {
    }
    pthread_mutex_unlock(&cache->lock);
}
