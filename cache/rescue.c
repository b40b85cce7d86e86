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

/* If a later result has taken its ID, that one gets its rank, and it is not carried. */
static bool settle_id(const struct errand *errand, struct error *error)
{
    struct result *result = errand->result;
    struct cache *cache = result->cache;
    pthread_mutex_lock(&cache->lock);
    const bool is_in_doubt = result->wants_id && !result->is_published && !result->is_removed;
    pthread_mutex_unlock(&cache->lock);
    if (!is_in_doubt || errand_offer_id(errand, &cache->writer))
        return database_verdict(&cache->writer, error);
    return store_rank_for_successor(result, error);
}

/* True if the result needs the old file no longer. */
static bool carry(struct result *result, struct error *error)
{
    struct cache *cache = result->cache;
    struct rescue *rescue = &cache->rescue;
    const bool has_room = !rescue->too_large && store_fits_limit(result);
    pthread_mutex_lock(&cache->lock);
    if (!has_room && !is_needed(result))
        memory_mark_removed(result);
    const bool is_wanted = !result->is_damaged && (is_needed(result) || !result->is_removed);
    pthread_mutex_unlock(&cache->lock);
    if (!is_wanted)
        return true;
    if (rescue->too_large && result->facts.size >= rescue->too_large)
        return false;
    if (store_result(result, error)) {
        rescue->carried++;
        return true;
    }
    if (error->kind != ERROR_DAMAGED || cache->writer.is_damaged)
        return false;
    lose_in_old_file(result);
    return true;
}

/* For a result that the file in use has already, though perhaps with a lower rank. */
static bool confirm_rank(struct result *result, struct error *error)
{
    pthread_mutex_lock(&result->cache->lock);
    const bool matters = !result->is_removed && is_entrusted(result->rank);
    pthread_mutex_unlock(&result->cache->lock);
    return !matters || store_result(result, error);
}

static void write_notes(struct cache *cache, const void *context, size_t index)
{
    const struct errand *errand = (const struct errand *)context + index;
    const struct result *result = errand->result;
    pthread_mutex_lock(&cache->lock);
    const bool is_lost = result->is_lost;
    const bool is_removed = result->is_removed;
    pthread_mutex_unlock(&cache->lock);
    errand_note(cache, errand);
    if (is_lost)
        loss_record(cache, &result->facts);
    if (!is_removed)
        notes_carry(cache, result->facts.build_id);
}

static bool run_errand(struct cache *cache, struct errand *errand, struct error *error)
{
    struct result *result = errand->result;
    if (result->old_number ? !settle_id(errand, error) || !carry(result, error)
                           : !confirm_rank(result, error))
        return false;
    write_each(cache, 1, write_notes, errand);
    if (!database_verdict(&cache->writer, error))
        return false;
    pthread_mutex_lock(&cache->lock);
    const bool is_lost = result->is_lost;
    pthread_mutex_unlock(&cache->lock);
    cache->rescue.has_lost |= is_lost;
    errand_end(errand);
    /* What is left of a loss stays in the old file. */
    if (errand->file && !is_lost)
        (void)vector_push(&cache->rescue.spent, *errand);
    return true;
}

static void inherit_losses(struct cache *cache, const void *files, size_t index)
{
    losses_inherit(cache, &((struct old_file *const *)files)[index]->salvage);
}

static void note_errand(struct cache *cache, const void *errands, size_t index)
{
    errand_note(cache, (const struct errand *)errands + index);
}

/* Copies the notes of an earlier rescue, whose new file has become an old one. */
static bool inherit_notes(struct cache *cache, struct error *error)
{
    struct rescue *rescue = &cache->rescue;
    if (rescue->has_inherited)
        return true;
    write_each(cache, cache->remains.files.count, inherit_losses, cache->remains.files.items);
    write_each(cache, rescue->spent.count, note_errand, rescue->spent.items);
    rescue->has_inherited = database_verdict(&cache->writer, error);
    return rescue->has_inherited;
}

static bool rename_old_files(struct cache *cache, struct error *error)
{
    VECTOR_EACH (item, &cache->remains.files) {
        const struct old_file *file = *item;
        char name[PATH_MAX];
        if (!old_file_is_set_aside(file))
            continue;
        files_name_rescued(&cache->files, now_in_microseconds(), name);
        cache_log(cache, "%s: the damaged file is set aside as %s%s", cache->files.path, name,
                  cache->rescue.has_lost ? "" : ", and can be deleted");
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
    if (!inherit_notes(cache, error))
        return false;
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
    cache_log(cache,
              "%s: going on with a new file; results that this process has carried over: %zu",
              cache->files.path, rescue->carried);
    rescue_close(cache);
    return true;
}

/* Drops the errands that are done, and gives how many there were. */
static size_t end_round(struct rescue *rescue)
{
    const size_t count = rescue->errands.count;
    rescue->errands.count = rescue->next = 0;
    rescue->too_large = 0;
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

/* Once the disk has been full, results that are not needed are dropped, this one too. */
static void try_errand(struct cache *cache, struct errand *errand)
{
    struct rescue *rescue = &cache->rescue;
    if (run_in_room(cache, errand))
        return;
    const uint64_t size = errand->result->facts.size ?: 1;
    if (release_spent(cache)) {
        rescue->too_large = 0;
        if (run_in_room(cache, errand))
            return;
    }
    rescue->too_large = MIN(rescue->too_large ?: size, size);
    run_in_room(cache, errand);
}

bool rescue_go_on(struct cache *cache, struct error *error)
{
    struct rescue *rescue = &cache->rescue;
    const double deadline = clock_seconds() + TURN;
    if (!cache->remains.files.count)
        return true;
    if (rescue->next == 0)
        inherit_notes(cache, error);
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

static void note_if_removed(struct cache *cache, const void *errands, size_t index)
{
    const struct errand *errand = (const struct errand *)errands + index;
    pthread_mutex_lock(&cache->lock);
    const bool is_removed =
        errand->result && errand->result->is_removed && !errand->result->is_lost;
    pthread_mutex_unlock(&cache->lock);
    if (is_removed)
        errand_note(cache, errand);
}

void rescue_note_removals(struct cache *cache)
{
    write_each(cache, cache->rescue.errands.count, note_if_removed, cache->rescue.errands.items);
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
    const bool could_not_start =
        cache->files.is_used && !files_in_place(&cache->files, FILE_DATABASE);
    return could_not_start || cache->rescue.is_incomplete;
}

static bool save_file(struct cache *cache, const struct old_file *file, struct heartbeat *heartbeat)
{
    struct error error;
    if (old_file_is_set_aside(file) || old_file_save(file, &cache->files, heartbeat, &error))
        return true;
    cache_log(cache, "cannot save what the deleted cache held: %s", error.message);
    VECTOR_EACH (errand, &cache->rescue.errands)
        if (errand->file == file && is_at_risk(cache, errand))
            loss_log(cache, errand->result->facts.build_id, errand->result->facts.source,
                     "its database was deleted, and could not be saved");
    return false;
}

bool rescue_put_off(struct cache *cache, struct heartbeat *heartbeat)
{
    bool is_saved = cache->remains.files.count > 0;
    files_release_reserve(&cache->files);
    VECTOR_EACH (file, &cache->remains.files)
        is_saved &= save_file(cache, *file, heartbeat);
    if (is_saved)
        cache_log(cache, "%s: its rescue is left to the next mount or command", cache->files.path);
    rescue_close(cache);
    return is_saved;
}

void rescue_close(struct cache *cache)
{
    struct rescue *rescue = &cache->rescue;
    VECTOR_EACH (errand, &rescue->errands) {
        if (!errand->result)
            continue;
        pthread_mutex_lock(&cache->lock);
        if (errand->result->old_number)
            memory_mark_removed(errand->result);
        pthread_mutex_unlock(&cache->lock);
        errand_end(errand);
    }
    vector_deinit(&rescue->errands);
    vector_deinit(&rescue->spent);
    remains_close(&cache->remains);
    pthread_mutex_lock(&cache->lock);
    *rescue = (struct rescue){.is_at_risk = rescue->is_at_risk, .due = NEVER};
    pthread_mutex_unlock(&cache->lock);
}
