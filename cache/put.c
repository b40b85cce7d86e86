/* The writing half of cache.h: taking in a result, giving it an ID, and waiting for the disk. */
#include "cache/attach.h"
#include "cache/guest.h"
#include "cache/memory.h"
#include "cache/numbers.h"
#include "cache/rows.h"
#include "cache/transaction.h"
#include "cache/writer.h"
#include "convert/base/system.h"

/* New results wait while the writer is this far behind. */
#define MAX_QUEUED_BYTES GIB
enum { MAX_QUEUED = 256 };

/* To sync a result, if the file is lost meanwhile. */
enum { MAX_TRIES = 3 };

/* In seconds. */
#define RESCUE_PATIENCE 30.0

struct result *cache_put(struct cache *cache, const struct result_facts *facts, int descriptor)
{
    struct result *result = result_create(cache, facts, descriptor);
    if (!result)
        return NULL;
    result->used = now_in_microseconds();
    result->facts.created = result->used / MICROSECONDS;
    pthread_mutex_lock(&cache->lock);
    while (cache->queued >= MAX_QUEUED ||
           cache->queued_bytes >= memory_bound(cache, MAX_QUEUED_BYTES))
        pthread_cond_wait(&cache->did_work, &cache->lock);
    memory_add(result, numbers_next(cache));
    if (!cache->is_guest)
        writer_request(result);
    pthread_mutex_unlock(&cache->lock);
    if (cache->is_guest)
        guest_put(result);
    return result;
}

struct result *cache_wrap(struct cache *cache, const struct result_facts *facts, int descriptor)
{
    struct result *result = result_create(cache, facts, descriptor);
    if (!result)
        return NULL;
    result->facts.created = now_in_microseconds() / MICROSECONDS;
    pthread_mutex_lock(&cache->lock);
    memory_add(result, numbers_next(cache));
    result->facts.digest = facts->digest ?: (uint64_t)result->number;
    pthread_mutex_unlock(&cache->lock);
    return result;
}

/* Needs `lock`. A result that was replaced still has its chunks, so it can come back. */
static void publish(struct result *result, enum rank rank)
{
    result->is_removed = false;
    result->is_replaced = false;
    result->wants_id = true;
    result->rank = stronger_rank(result->rank, rank);
    result->used = now_in_microseconds();
    memory_publish(result);
    result->cache->generation++;
    writer_request(result);
}

/* Needs `lock`. Gives the winner. */
static struct result *contest(struct result *candidate, struct result *current, bool pin)
{
    const enum rank rank = pin                            ? RANK_PINNED
                           : is_upload(&candidate->facts) ? RANK_UPLOAD
                                                          : RANK_ORDINARY;
    const bool is_eligible = !candidate->is_removed || candidate->is_replaced;
    if (current && current->is_removed)
        current = NULL;
    const bool current_wins = current && (current == candidate || !is_eligible ||
                                          facts_are_better(&current->facts, &candidate->facts));
    if (!current_wins) {
        if (is_eligible)
            publish(candidate, current && is_entrusted(current->rank)
                                   ? stronger_rank(rank, current->rank)
                                   : rank);
        return candidate;
    }
    if (is_entrusted(rank))
        publish(current, rank);
    /* Only an ID leads to an upload. */
    if (current != candidate && is_upload(&candidate->facts) && !candidate->wants_id)
        memory_discard(candidate->cache, candidate->number);
    return current;
}

/* A result that was read from its row does not know that it is entrusted. */
static bool learn_rank(struct result *result)
{
    struct cache *cache = result->cache;
    struct database *reader = readers_take(&cache->readers);
    const enum rank rank = rank_of_number(reader, result->number);
    const bool is_known = end_reading(cache, reader, NULL);
    pthread_mutex_lock(&cache->lock);
    if (is_entrusted(rank))
        result->rank = stronger_rank(result->rank, rank);
    pthread_mutex_unlock(&cache->lock);
    return is_known;
}

/* The writer compares once more, because a result in memory may hide the database's. */
struct result *cache_publish_if_better(struct result *candidate, bool pin)
{
    struct cache *cache = candidate->cache;
    if (cache->is_guest)
        return result_retain(candidate);
    pthread_mutex_lock(&cache->publish_lock);
    CLEANUP(result_release)
    struct result *current =
        cache_find_id(cache, candidate->facts.build_id, candidate->facts.options);
    if (current)
        learn_rank(current);
    pthread_mutex_lock(&cache->lock);
    struct result *winner = memory_retain(contest(candidate, current, pin));
    pthread_mutex_unlock(&cache->lock);
    pthread_mutex_unlock(&cache->publish_lock);
    return winner;
}

bool cache_is_pinned(struct result *result)
{
    learn_rank(result);
    pthread_mutex_lock(&result->cache->lock);
    const bool is_pinned = result->rank == RANK_PINNED;
    pthread_mutex_unlock(&result->cache->lock);
    return is_pinned;
}

bool cache_discard(struct result *result)
{
    if (result->cache->is_guest)
        return false;
    const bool is_known = learn_rank(result);
    pthread_mutex_lock(&result->cache->lock);
    const bool may_drop = is_known && !is_entrusted(result->rank);
    if (may_drop)
        memory_discard(result->cache, result->number);
    pthread_mutex_unlock(&result->cache->lock);
    return may_drop;
}

/* So that when a command returns, the earlier uploads are safe and found as well. */
static void await_rescue(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    const bool is_under_way = cache->rescue.due != NEVER;
    pthread_mutex_unlock(&cache->lock);
    if (is_under_way)
        cache_flush(cache, clock_seconds() + RESCUE_PATIENCE);
}

void cache_withdraw(struct result *result)
{
    struct cache *cache = result->cache;
    pthread_mutex_lock(&cache->lock);
    if (is_upload(&result->facts) && result->refusal && !result->is_stored && !result->old_number &&
        !result->has_work)
        memory_mark_removed(result);
    pthread_mutex_unlock(&cache->lock);
    await_rescue(cache);
}

void cache_note_shared(struct result *result)
{
    struct cache *cache = result->cache;
    struct error ignored;
    pthread_mutex_lock(&cache->write_lock);
    if (attach_for_writing(cache, &ignored)) {
        transaction_begin(cache);
        execute(&cache->writer, "UPDATE uses SET standing = ? WHERE result = ? AND standing = ?",
                "iii", (int64_t)RANK_ORDINARY, result->number, (int64_t)RANK_UPLOAD);
        transaction_end(cache);
        pthread_mutex_lock(&cache->lock);
        if (database_forgive(&cache->writer) && result->rank == RANK_UPLOAD)
            result->rank = RANK_ORDINARY;
        pthread_mutex_unlock(&cache->lock);
    }
    pthread_mutex_unlock(&cache->write_lock);
}

/* A result that was refused earlier gets another try, since the cause may have passed. */
static bool await_writer(struct result *result, struct error *error)
{
    struct cache *cache = result->cache;
    pthread_mutex_lock(&cache->lock);
    if (result->refusal || result->old_number)
        writer_request(result);
    while (result->has_work)
        pthread_cond_wait(&cache->did_work, &cache->lock);
    const bool is_refused = result->refusal != NULL;
    if (is_refused)
        *error = *result->refusal;
    pthread_mutex_unlock(&cache->lock);
    return !is_refused;
}

/* Needs write_lock. */
static bool is_in_file(struct result *result)
{
    struct cache *cache = result->cache;
    pthread_mutex_lock(&cache->lock);
    const bool is_replaced = result->is_replaced;
    const bool is_removed = result->is_removed;
    pthread_mutex_unlock(&cache->lock);
    if (is_removed)
        return is_replaced;
    /* Pages in memory would hide that the file was overwritten. */
    sqlite.sqlite3_db_release_memory(cache->writer.connection);
    CLEANUP(row_end) struct row row = row_of_number(&cache->writer, result->number);
    return row.state == ROW_SOUND && row.facts.digest == result->facts.digest;
}

/* Needs write_lock. A commit is synced only by a checkpoint. */
static bool sync_result(struct result *result, struct error *error)
{
    struct cache *cache = result->cache;
    if (!attach_for_writing(cache, error)) {
        /* What is in a file that is only read was on disk before this process came. */
        pthread_mutex_lock(&cache->lock);
        const bool is_unchanged = result->requests == 0 && result->is_stored && !result->is_removed;
        pthread_mutex_unlock(&cache->lock);
        return is_unchanged && !cache->writer.connection &&
               files_in_place(&cache->files, FILE_DATABASE);
    }
    sync_file(cache);
    if (cache->writer.code == SQLITE_BUSY) {
        database_forgive(&cache->writer);
        return fail(error, ERROR_BUSY, "%s: it cannot be synced while another program reads it",
                    cache->files.path);
    }
    const bool is_there = is_in_file(result);
    if (!database_verdict(&cache->writer, error))
        return fail_in(error, cache->files.path);
    if (!files_in_place(&cache->files, FILE_DATABASE))
        return fail(error, ERROR_SYSTEM, "%s: it was deleted", cache->files.path);
    return is_there || fail(error, ERROR_SYSTEM, "it was removed");
}

bool cache_await(struct result *result, struct error *error)
{
    struct cache *cache = result->cache;
    for (uint32_t tries = 0; tries < MAX_TRIES && await_writer(result, error); tries++) {
        pthread_mutex_lock(&cache->write_lock);
        const bool is_kept = sync_result(result, error);
        const bool has_lost_file = result->old_number || cache->writer.is_damaged;
        pthread_mutex_unlock(&cache->write_lock);
        if (is_kept) {
            await_rescue(cache);
            return true;
        }
        if (!has_lost_file)
            break;
    }
    return fail_in(error, "the result is not kept");
}
