#include "cache/rescue.h"

#include "cache/errands.h"
#include "cache/losses.h"
#include "cache/memory.h"
#include "cache/notes.h"
#include "cache/store.h"
#include "cache/transaction.h"
#include "convert/base/system.h"

#include <errno.h>

/* In seconds: how long others wait for write_lock, unless one result takes longer. */
#define TURN 0.02

/* Needs `lock`. The others are carried only if there is room to spare. */
static bool is_needed(const struct result *result)
{
    const bool is_held = result->references > result->errands;
    return is_held || (!result->is_removed && result->rank >= RANK_IRREPLACEABLE);
}

/*
 * Frees the room that results take in the old files once they are safe in the new one, so that a
 * rescue needs little more disk than its largest result. False if there was none.
 */
static bool release_spent(struct cache *cache)
{
    struct rescue *rescue = &cache->rescue;
    if (!rescue->spent.count)
        return false;
    sync_file(cache);
    if (!database_forgive(&cache->writer))
        return false;
    VECTOR_EACH (spent, &rescue->spent) {
        pthread_mutex_lock(&cache->lock);
        const struct result *twin = memory_find_number(cache, spent->number);
        const bool is_still_read = twin && twin->old_number;
        pthread_mutex_unlock(&cache->lock);
        if (!is_still_read && old_file_is_disposable(spent->file))
            salvage_release(&spent->file->salvage, spent->number,
                            &(struct result_facts){.size = spent->size, .digest = spent->digest});
    }
    rescue->spent.count = 0;
    rescue->has_released = true;
    return true;
}

/* True if the result needs the old file no longer. */
static bool carry(struct result *result, struct error *error)
{
    struct cache *cache = result->cache;
    const bool has_room = !cache->rescue.is_blocked && store_fits_limit(result);
    pthread_mutex_lock(&cache->lock);
    if (!has_room && !is_needed(result))
        memory_mark_removed(result);
    const bool is_wanted = !result->is_damaged && (is_needed(result) || !result->is_removed);
    pthread_mutex_unlock(&cache->lock);
    if (!is_wanted)
        return true;
    if (store_result(result, error)) {
        cache->rescue.carried++;
        return true;
    }
    if (error->kind != ERROR_DAMAGED || cache->writer.is_damaged)
        return false;
    lose_in_old_file(result);
    return true;
}

static bool write_notes(struct cache *cache, const void *context, size_t done, size_t amount)
{
    (void)done;
    (void)amount;
    const struct errand *errand = context;
    const struct result *result = errand->result;
    pthread_mutex_lock(&cache->lock);
    const bool is_lost = result->is_lost;
    const bool is_removed = result->is_removed;
    pthread_mutex_unlock(&cache->lock);
    errand_note(cache, errand);
    if (is_lost)
        loss_record(cache, result->facts.build_id, result->facts.source);
    if (!is_removed)
        notes_carry(cache, result->facts.build_id);
    return false;
}

static bool run_errand(struct cache *cache, struct errand *errand, struct error *error)
{
    struct result *result = errand->result;
    if (result->old_number && !carry(result, error)) {
        errand_offer_id(errand, &cache->writer);
        database_forgive(&cache->writer);
        return false;
    }
    write_in_steps(cache, write_notes, errand);
    if (!database_verdict(&cache->writer, error))
        return false;
    errand_end(errand);
    if (errand->file)
        (void)vector_push(&cache->rescue.spent, *errand);
    return true;
}

static bool write_inherited(struct cache *cache, const void *context, size_t done, size_t amount)
{
    (void)context;
    (void)done;
    (void)amount;
    VECTOR_EACH (file, &cache->remains.files)
        losses_inherit(cache, &(*file)->salvage);
    return false;
}

static bool rename_old_files(struct cache *cache, struct error *error)
{
    VECTOR_EACH (item, &cache->remains.files) {
        const struct old_file *file = *item;
        char name[PATH_MAX];
        if (!old_file_is_set_aside(file))
            continue;
        files_name_rescued(&cache->files, file->path, name);
        cache_log(cache, "%s: the damaged file is set aside as %s, and can be deleted",
                  cache->files.path, name);
        if (!rename_database(file->path, name))
            return fail_errno(error, "cannot rename %s", file->path);
    }
    return true;
}

static bool finish(struct cache *cache, struct error *error)
{
    struct rescue *rescue = &cache->rescue;
    if (rescue->is_incomplete)
        return fail_memory(error);
    write_in_steps(cache, write_inherited, NULL);
    sync_file(cache);
    if (!database_verdict(&cache->writer, error))
        return false;
    /* The disk is short, and a damaged file stays on it. */
    if (rescue->has_released)
        release_spent(cache);
    if (!rename_old_files(cache, error))
        return false;
    remains_retire(&cache->remains, &cache->files);
    transaction_begin(cache);
    errands_clear_notes(cache);
    transaction_end(cache);
    database_forgive(&cache->writer);
    cache_log(cache, "%s: going on with a new file; results that were carried over: %zu",
              cache->files.path, rescue->carried);
    vector_deinit(&rescue->errands);
    vector_deinit(&rescue->spent);
    pthread_mutex_lock(&cache->lock);
    *rescue = (struct rescue){.is_at_risk = rescue->is_at_risk};
    pthread_mutex_unlock(&cache->lock);
    return true;
}

/* Drops the errands that are done, and gives how many there were. */
static size_t end_round(struct rescue *rescue)
{
    const size_t count = rescue->errands.count;
    rescue->errands.count = rescue->next = 0;
    rescue->is_blocked = false;
    for (size_t i = 0; i < count; i++)
        if (rescue->errands.items[i].result)
            rescue->errands.items[rescue->errands.count++] = rescue->errands.items[i];
    return count - rescue->errands.count;
}

/* False if it failed for want of room. */
static bool run_in_room(struct cache *cache, struct errand *errand)
{
    struct error *obstacle = &cache->rescue.obstacle;
    return run_errand(cache, errand, obstacle) || obstacle->number != ENOSPC;
}

/* Once the rescue is blocked, results that are not needed are dropped, this one too. */
static void try_errand(struct cache *cache, struct errand *errand)
{
    if (run_in_room(cache, errand) || (release_spent(cache) && run_in_room(cache, errand)) ||
        cache->rescue.is_blocked)
        return;
    cache->rescue.is_blocked = true;
    run_in_room(cache, errand);
}

bool rescue_go_on(struct cache *cache, struct error *error)
{
    struct rescue *rescue = &cache->rescue;
    const double deadline = clock_seconds() + TURN;
    if (!cache->remains.files.count)
        return true;
    while (rescue->next < rescue->errands.count) {
        if (clock_seconds() > deadline || cache->writer.is_damaged)
            return true;
        struct errand *errand = &rescue->errands.items[rescue->next++];
        if (errand->result)
            try_errand(cache, errand);
    }
    const size_t done = end_round(rescue);
    if (!rescue->errands.count)
        return finish(cache, error);
    files_take_reserve(&cache->files);
    *error = rescue->obstacle;
    return done > 0;
}

static bool note_some_removals(struct cache *cache, const void *context, size_t done, size_t amount)
{
    (void)context;
    const size_t end = MIN(done + amount, cache->rescue.errands.count);
    for (size_t i = done; i < end; i++) {
        const struct errand *errand = &cache->rescue.errands.items[i];
        pthread_mutex_lock(&cache->lock);
        const bool is_removed =
            errand->result && errand->result->is_removed && !errand->result->is_lost;
        pthread_mutex_unlock(&cache->lock);
        if (is_removed)
            errand_note(cache, errand);
    }
    return end < cache->rescue.errands.count;
}

void rescue_note_removals(struct cache *cache)
{
    if (cache->rescue.errands.count)
        write_in_steps(cache, note_some_removals, NULL);
}

static bool is_at_risk(struct cache *cache, const struct errand *errand)
{
    const struct result *result = errand->result;
    pthread_mutex_lock(&cache->lock);
    const bool is_waiting =
        result && result->old_number && !result->is_removed && result->rank >= RANK_IRREPLACEABLE;
    pthread_mutex_unlock(&cache->lock);
    return is_waiting && errand->file && !old_file_is_set_aside(errand->file);
}

bool rescue_is_at_risk(struct cache *cache)
{
    VECTOR_EACH (errand, &cache->rescue.errands)
        if (is_at_risk(cache, errand))
            return true;
    return false;
}

static bool record_some_losses(struct cache *cache, const void *context, size_t done, size_t amount)
{
    (void)context;
    const size_t end = MIN(done + amount, cache->rescue.errands.count);
    for (size_t i = done; i < end; i++) {
        const struct errand *errand = &cache->rescue.errands.items[i];
        if (is_at_risk(cache, errand))
            loss_record(cache, errand->result->facts.build_id, errand->result->facts.source);
    }
    return end < cache->rescue.errands.count;
}

void rescue_give_up(struct cache *cache)
{
    VECTOR_EACH (errand, &cache->rescue.errands)
        if (is_at_risk(cache, errand))
            loss_log(cache, errand->result->facts.build_id, errand->result->facts.source,
                     "its database was deleted, and it could not be carried over before the end");
    write_in_steps(cache, record_some_losses, NULL);
    database_forgive(&cache->writer);
}

void rescue_close(struct cache *cache)
{
    VECTOR_EACH (errand, &cache->rescue.errands)
        if (errand->result)
            errand_end(errand);
    vector_deinit(&cache->rescue.errands);
    vector_deinit(&cache->rescue.spent);
    remains_close(&cache->remains);
}
