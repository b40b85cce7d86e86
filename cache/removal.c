/* What cache.h offers an operator to make room: remove and prune, and their dry runs. */
#include "cache/eviction.h"
#include "cache/memory.h"
#include "cache/notes.h"
#include "cache/numbers.h"
#include "cache/rescue.h"
#include "cache/transaction.h"
#include "cache/upkeep.h"
#include "convert/base/text.h"

struct choice {
    struct cache *cache;
    struct cache_removal *removal;
    bool (*is_meant)(const struct choice *choice, const struct cache_entry *entry, bool is_open);
    const char *build_id, *path;
    int64_t used_until;
    number_list numbers; /* of the stored results that are chosen */
    struct table wanted; /* the same, for a dry run to look them up */
};

static void choice_deinit(struct choice *choice)
{
    number_list_deinit(&choice->numbers);
    table_deinit(&choice->wanted);
}

/* The writer and the rescue are no users. Needs `lock`. */
static bool is_open(const struct result *result, uint32_t own_references)
{
    return result && result->references > own_references + result->errands + result->is_pending;
}

static void choose_if_meant(void *context, int64_t number, const struct cache_entry *entry)
{
    struct choice *choice = context;
    struct cache *cache = choice->cache;
    pthread_mutex_lock(&cache->lock);
    const bool is_meant =
        choice->is_meant(choice, entry, is_open(memory_find_number(cache, number), 0));
    pthread_mutex_unlock(&cache->lock);
    if (is_meant && !vector_push(&choice->numbers, number))
        database_fail(&cache->writer, SQLITE_NOMEM);
}

static void tell(const struct choice *choice, const struct cache_entry *entry)
{
    choice->removal->count++;
    if (choice->removal->visit)
        choice->removal->visit(choice->removal->context, entry);
}

static void tell_if_wanted(void *context, int64_t number, const struct cache_entry *entry)
{
    const struct choice *choice = context;
    if (table_get(&choice->wanted, (uint64_t)number))
        tell(choice, entry);
}

static void tell_of_stored(struct choice *choice)
{
    struct cache *cache = choice->cache;
    VECTOR_EACH (number, &choice->numbers)
        if (!table_set(&choice->wanted, (uint64_t)*number, 1))
            database_fail(&cache->writer, SQLITE_NOMEM);
    if (choice->numbers.count)
        visit_stored(cache, &cache->writer, choice->build_id, tell_if_wanted, choice);
}

static void remove_unstored(const struct choice *choice)
{
    struct cache *cache = choice->cache;
    CLEANUP(result_list_deinit) result_list unstored = {0};
    pthread_mutex_lock(&cache->lock);
    memory_list_unstored(cache, &unstored);
    VECTOR_EACH (result, &unstored) {
        const struct cache_entry entry = entry_of_result(*result);
        if (!choice->is_meant(choice, &entry, is_open(*result, 1)))
            continue;
        tell(choice, &entry);
        if (!choice->removal->is_dry_run)
            memory_mark_removed(*result);
    }
    pthread_mutex_unlock(&cache->lock);
}

/* `limit` is what to evict down to afterwards. */
static bool carry_out(struct choice *choice, uint64_t limit, struct error *error)
{
    struct cache *cache = choice->cache;
    const bool is_dry_run = choice->removal->is_dry_run;
    choice->removal->count = 0;
    visit_stored(cache, &cache->writer, choice->build_id, choose_if_meant, choice);
    if (is_dry_run && limit != UINT64_MAX)
        foresee_evictions(cache, limit, &choice->numbers);
    tell_of_stored(choice);
    if (cache->writer.code == SQLITE_OK)
        remove_unstored(choice);
    if (!is_dry_run) {
        const uint64_t evictions = cache->evictions;
        remove_results(cache, &choice->numbers);
        rescue_note_removals(cache);
        orphans_sweep(cache);
        evict_down_to(cache, limit);
        shrink_file(cache);
        choice->removal->count += cache->evictions - evictions;
    }
    return end_upkeep(cache, &cache->writer, error);
}

static bool is_named(const struct choice *choice, const struct cache_entry *entry, bool is_open)
{
    (void)is_open;
    if (choice->build_id)
        return strcmp(entry->facts.build_id, choice->build_id) == 0;
    return !entry->is_pinned &&
           (!choice->path || path_is_within(entry->facts.source, choice->path));
}

bool cache_remove(struct cache *cache, const char *build_id, const char *path,
                  struct cache_removal *removal, struct error *error)
{
    CLEANUP(choice_deinit)
    struct choice choice = {cache, removal, is_named, .build_id = build_id, .path = path};
    return begin_changing(cache, error) && carry_out(&choice, UINT64_MAX, error);
}

static bool is_old_upload(const struct choice *choice, const struct cache_entry *entry,
                          bool is_open)
{
    return entry->is_upload && !entry->is_pinned && !is_open && entry->used <= choice->used_until;
}

/* One that is about to get an ID is not a path's any more. */
static void choose_sourceless(struct cache *cache, number_list *numbers)
{
    CLEANUP(query_end)
    sqlite3_stmt *row = query(&cache->writer, "SELECT result FROM uses WHERE standing = ?", "i",
                              (int64_t)RANK_SOURCE_GONE);
    while (query_next(&cache->writer, row)) {
        const int64_t number = sqlite.sqlite3_column_int64(row, 0);
        pthread_mutex_lock(&cache->lock);
        const struct result *result = memory_find_number(cache, number);
        const bool is_spared =
            result && (result->is_published || (result->references && is_upload(&result->facts)));
        pthread_mutex_unlock(&cache->lock);
        if (!is_spared && !vector_push(numbers, number))
            database_fail(&cache->writer, SQLITE_NOMEM);
    }
}

bool cache_prune(struct cache *cache, uint64_t size, int64_t used_until,
                 struct cache_removal *removal, struct error *error)
{
    CLEANUP(choice_deinit)
    struct choice choice = {cache, removal, is_old_upload, .used_until = used_until};
    if ((size && !check_cache_size(size, error)) || !begin_changing(cache, error))
        return false;
    choose_sourceless(cache, &choice.numbers);
    return carry_out(&choice, size ?: cache->settings.size_limit, error);
}
