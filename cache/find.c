/* The reading half of cache.h: memory first, then the database. It waits for the writer
 * only after it has met damage, which may hide what a rescue will find. */
#include "cache/chunks.h"
#include "cache/errands.h"
#include "cache/guest.h"
#include "cache/losses.h"
#include "cache/memory.h"
#include "cache/rows.h"
#include "convert/base/system.h"

/* In seconds. */
#define RESCUE_PATIENCE 30.0

/* A result is sought by its ID if there is one, and else by its number. */
struct key {
    int64_t number;
    const char *build_id;
    const char *options;
};

/* `build_id` is NULL unless that ID leads to it. */
static void drop_damaged(struct cache *cache, int64_t number, const char *build_id,
                         const char *source)
{
    pthread_mutex_lock(&cache->lock);
    const bool is_news = memory_discard(cache, number) && vector_push(&cache->spoiled, number);
    pthread_mutex_unlock(&cache->lock);
    if (!is_news)
        return;
    cache->damaged++;
    if (build_id)
        loss_log(cache, build_id, source, "it is damaged");
    else
        cache_log(cache, "%s: its cached result is damaged, and is dropped", source);
}

/* As end_reading, but after damage it waits for the rescue to start. True if that has happened. */
static bool end_reading_for_retry(struct cache *cache, struct database *reader, struct error *error)
{
    const bool is_damaged = reader->is_damaged;
    const uint64_t attachments = cache->attachments;
    end_reading(cache, reader, error);
    if (!is_damaged || !cache->has_thread)
        return false;
    const double deadline = clock_seconds() + RESCUE_PATIENCE;
    pthread_mutex_lock(&cache->lock);
    while (attachments == cache->attachments && cache->is_writable &&
           condition_wait_until(&cache->did_work, &cache->lock, deadline)) {
    }
    const bool has_started = attachments != cache->attachments;
    pthread_mutex_unlock(&cache->lock);
    return has_started;
}

/* Gives a result that is not in memory yet, or NULL. */
static struct result *read_result(struct cache *cache, const struct key *key)
{
    struct database *reader = readers_take(&cache->readers);
    struct row row = key->build_id ? row_of_id(reader, key->build_id, key->options)
                                   : row_of_number(reader, key->number);
    struct result *result = row.state == ROW_SOUND ? result_create(cache, &row.facts, -1) : NULL;
    if (result)
        result->number = row.number;
    if (row.state == ROW_DAMAGED)
        drop_damaged(cache, row.number, key->build_id, row.facts.source);
    row_end(&row);
    end_reading_for_retry(cache, reader, NULL);
    return result;
}

/* Needs `lock`. Takes a result from read_result, and gives a reference to the one in memory. */
static struct result *admit(struct result *read, const struct key *key)
{
    struct cache *cache = read->cache;
    struct result *result = memory_find_number(cache, read->number);
    const bool is_gone = result ? result->is_removed : memory_is_discarded(cache, read->number);
    if (is_gone) {
        free(read);
        return NULL;
    }
    if (result) {
        free(read);
        memory_retain(result);
    } else {
        result = read;
        memory_add(result, read->number);
    }
    if (key->build_id)
        memory_publish(result);
    return result;
}

/*
 * Needs `lock`, and lets go of it meanwhile. A row is believed only if no result was removed or
 * published while it was read. Otherwise its chunks may be gone, or its ID may have moved on.
 */
static struct result *find_locked(struct cache *cache, const struct key *key)
{
    for (;;) {
        struct result *known = key->build_id ? memory_find_id(cache, key->build_id, key->options)
                                             : memory_find_number(cache, key->number);
        if (known)
            return known->is_removed ? NULL : memory_retain(known);
        const uint64_t generation = cache->generation;
        pthread_mutex_unlock(&cache->lock);
        struct result *read = read_result(cache, key);
        pthread_mutex_lock(&cache->lock);
        while (read && table_get(&cache->removing, (uint64_t)read->number))
            pthread_cond_wait(&cache->did_remove, &cache->lock);
        if (generation == cache->generation)
            return read ? admit(read, key) : NULL;
        free(read);
    }
}

static struct result *find(struct cache *cache, const struct key *key)
{
    pthread_mutex_lock(&cache->lock);
    struct result *result = find_locked(cache, key);
    pthread_mutex_unlock(&cache->lock);
    return result;
}

struct result *cache_find_number(struct cache *cache, int64_t number)
{
    return find(cache, &(struct key){.number = number});
}

struct result *cache_find_id(struct cache *cache, const char *build_id, const char *options)
{
    if (cache->is_guest)
        return guest_find_id(cache, build_id, options);
    return find(cache, &(struct key){.build_id = build_id, .options = options});
}

/* Needs `lock`. */
static bool has_all_of_input(struct cache *cache, const char *identity, const char *variant)
{
    const struct result *result = memory_first_of_input(cache, identity, variant);
    while (result && !result->has_all_siblings)
        result = memory_next_of_input(result);
    return result != NULL;
}

/* Needs `lock`. */
static void append_of_input(struct cache *cache, const char *identity, const char *variant,
                            result_list *results)
{
    struct result *result = memory_first_of_input(cache, identity, variant);
    for (; result; result = memory_next_of_input(result))
        if (vector_push(results, result))
            memory_retain(result);
}

/*
 * Brings an input's stored results into memory, and holds them there. Each is then found by what
 * its own row says, so a damaged index can only hide one. False if some may be missing.
 */
static bool load_input(struct cache *cache, const char *identity, const char *variant,
                       result_list *held)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    struct database *reader = readers_take(&cache->readers);
    rows_of_input(reader, identity, variant, &numbers);
    bool is_whole = end_reading(cache, reader, NULL);
    VECTOR_EACH (number, &numbers) {
        struct result *result = cache_find_number(cache, *number);
        if (result && !vector_push(held, result))
            result_release(&result);
        is_whole &= result != NULL;
    }
    return is_whole;
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct result *const *one = left;
    const struct result *const *other = right;
    return compare_numbers((*other)->number, (*one)->number);
}

void cache_find(struct cache *cache, const char *identity, const char *variant,
                result_list *results)
{
    if (cache->is_guest) {
        guest_find(cache, identity, variant, results);
        return;
    }
    CLEANUP(result_list_deinit) result_list held = {0};
    const size_t first = results->count;
    bool is_whole = true;
    pthread_mutex_lock(&cache->lock);
    if (!has_all_of_input(cache, identity, variant)) {
        append_of_input(cache, identity, variant, &held);
        pthread_mutex_unlock(&cache->lock);
        is_whole = load_input(cache, identity, variant, &held);
        pthread_mutex_lock(&cache->lock);
    }
    append_of_input(cache, identity, variant, results);
    for (size_t i = first; i < results->count; i++)
        results->items[i]->has_all_siblings = is_whole;
    pthread_mutex_unlock(&cache->lock);
    if (results->count > first)
        qsort(results->items + first, results->count - first, sizeof(struct result *),
              compare_newest_first);
}

static void append_texts(struct cache *cache, const char *sql, const char *key, string_list *out)
{
    struct database *reader = readers_take(&cache->readers);
    sqlite3_stmt *row = query(reader, sql, "t", key);
    while (query_next(reader, row))
        string_list_add(out, text_of(column_text(row, 0)));
    query_end(&row);
    end_reading_for_retry(cache, reader, NULL);
}

void cache_list_options(struct cache *cache, const char *build_id, string_list *options)
{
    append_texts(cache, "SELECT options FROM ids WHERE build_id = ?", build_id, options);
}

/* Needs `lock`. */
static void append_id(const struct result *result, const char *options, string_list *ids)
{
    if (result->is_published && strcmp(result->facts.options, options) == 0)
        string_list_add(ids, text_of(result->facts.build_id));
}

/* Those in memory are read first, so that one which is being stored is seen in either place. */
void cache_list_ids(struct cache *cache, const char *options, string_list *ids)
{
    for (uint32_t tries = 0; tries < 2; tries++) {
        const struct result *result = NULL;
        pthread_mutex_lock(&cache->lock);
        const uint64_t attachments = cache->attachments;
        TAILQ_FOREACH (result, &cache->pending, in_pending)
            append_id(result, options, ids);
        TAILQ_FOREACH (result, &cache->in_old_files, in_old_files)
            append_id(result, options, ids);
        pthread_mutex_unlock(&cache->lock);
        append_texts(cache, "SELECT build_id FROM ids WHERE options = ?", options, ids);
        if (cache->attachments == attachments)
            return;
    }
}

enum reading { READ_DONE, READ_FAILED, READ_MOVED };

static enum reading read_old_files(struct result *result, void *data, size_t size, uint64_t offset,
                                   struct error *error)
{
    const int64_t number = result->old_number;
    if (number && remains_read(&result->cache->remains, number, &result->facts, data, size, offset))
        return READ_DONE;
    if (!number || !result->old_number)
        return READ_MOVED;
    lose_in_old_file(result);
    error_set(error, ERROR_DAMAGED, "the cached result is damaged");
    return READ_FAILED;
}

/* No result goes into an old file while a connection is taken. */
static enum reading read_file_in_use(struct result *result, void *data, size_t size,
                                     uint64_t offset, struct error *error)
{
    struct cache *cache = result->cache;
    struct database *reader = readers_take(&cache->readers);
    const bool has_moved = result->old_number != 0;
    const bool is_sound =
        !has_moved && chunks_read(reader, result->number, &result->facts, data, size, offset);
    const bool is_answered = reader->code == SQLITE_OK;
    if (end_reading_for_retry(cache, reader, error) || has_moved)
        return READ_MOVED;
    if (is_sound || !is_answered)
        return is_sound ? READ_DONE : READ_FAILED;
    pthread_mutex_lock(&cache->lock);
    const bool has_id = result->is_published;
    pthread_mutex_unlock(&cache->lock);
    drop_damaged(cache, result->number, has_id ? result->facts.build_id : NULL,
                 result->facts.source);
    error_set(error, ERROR_DAMAGED, "the cached result is damaged");
    return READ_FAILED;
}

static bool read_stored(struct result *result, void *data, size_t size, uint64_t offset,
                        struct error *error)
{
    enum reading reading = READ_MOVED;
    while (reading == READ_MOVED)
        reading = (result->old_number ? read_old_files : read_file_in_use)(result, data, size,
                                                                           offset, error);
    return reading == READ_DONE;
}

bool result_read(struct result *result, void *data, size_t size, uint64_t offset,
                 struct error *error)
{
    if (result->guest_row)
        return guest_read(result, data, size, offset, error);
    pthread_rwlock_rdlock(&result->descriptor_lock);
    if (result->descriptor < 0) {
        pthread_rwlock_unlock(&result->descriptor_lock);
        return read_stored(result, data, size, offset, error);
    }
    const bool is_read = read_all_at(result->descriptor, data, size, offset) ||
                         fail_errno(error, "cannot read a result");
    pthread_rwlock_unlock(&result->descriptor_lock);
    return is_read;
}
