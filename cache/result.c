/* Results in memory: finding them, holding them, and handing new ones to the writer. */
#include "cache/state.h"

#include "convert/base/system.h"

#include <time.h>

/* New results wait while the writer is this far behind. */
#define MAX_QUEUED_BYTES GIB
enum { MAX_QUEUED = 256, MAX_TOUCHES = 1 << 14, MAX_VARIANTS = 16 };

int64_t now_in_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * MICROSECONDS + now.tv_nsec / 1000;
}

const struct result_facts *result_facts(const struct result *result)
{
    return &result->facts;
}

int64_t result_number(const struct result *result)
{
    return result->number;
}

/* One allocation holds the result and its strings. */
static struct result *create(struct cache *cache, const struct result_facts *facts, int spool)
{
    struct result_facts copy = *facts;
    const char **const strings[] = {&copy.identity, &copy.variant, &copy.options,
                                    &copy.build_id, &copy.source,  &copy.report};
    size_t size = sizeof(struct result) + facts->trace.size;
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        size += strlen(*strings[i] ?: "") + 1;
    struct result *result = malloc(size);
    if (!result) {
        close_descriptor(&spool);
        return NULL;
    }
    char *next = (char *)(result + 1);
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        const char *string = *strings[i] ?: "";
        *strings[i] = next;
        next = stpcpy(next, string) + 1;
    }
    copy.trace.data = memcpy(next, facts->trace.data ?: (const uint8_t *)"", facts->trace.size);
    *result = (struct result){.cache = cache,
                              .facts = copy,
                              .spool_lock = PTHREAD_RWLOCK_INITIALIZER,
                              .spool = spool,
                              .references = 1,
                              .is_stored = spool < 0};
    return result;
}

static void hold(struct result *result, int64_t number)
{
    result->number = number;
    LIST_INSERT_HEAD(&result->cache->held[(uint64_t)number % HELD_BUCKETS], result, in_bucket);
}

struct result *find_held(struct cache *cache, int64_t number)
{
    struct result *result = LIST_FIRST(&cache->held[(uint64_t)number % HELD_BUCKETS]);
    while (result && result->number != number)
        result = LIST_NEXT(result, in_bucket);
    return result;
}

static void release_locked(struct result *result)
{
    struct cache *cache = result->cache;
    if (--result->references)
        return;
    if (result->is_removed && result->is_stored && vector_push(&cache->doomed, result->number))
        pthread_cond_signal(&cache->has_work);
    LIST_REMOVE(result, in_bucket);
    close_descriptor(&result->spool);
    free(result->refusal);
    free(result);
}

void drop_recent(struct result *result)
{
    TAILQ_REMOVE(&result->cache->recent, result, in_recent);
    result->is_recent = false;
    release_locked(result);
}

struct result *result_retain(struct result *result)
{
    pthread_mutex_lock(&result->cache->lock);
    result->references++;
    pthread_mutex_unlock(&result->cache->lock);
    return result;
}

void result_release(struct result **result)
{
    if (!*result)
        return;
    struct cache *cache = (*result)->cache;
    pthread_mutex_lock(&cache->lock);
    release_locked(*result);
    pthread_mutex_unlock(&cache->lock);
    *result = NULL;
}

void result_list_deinit(result_list *results)
{
    VECTOR_EACH (result, results)
        result_release(result);
    vector_deinit(results);
}

bool end_reading(struct cache *cache, struct error *error)
{
    struct error ignored;
    const bool is_sound = database_verdict(&cache->reader, error ?: &ignored);
    if (cache->reader.is_damaged && cache->is_writable) {
        pthread_mutex_lock(&cache->lock);
        cache->is_damaged = true;
        pthread_cond_signal(&cache->has_work);
        pthread_mutex_unlock(&cache->lock);
    }
    pthread_mutex_unlock(&cache->read_lock);
    return is_sound;
}

struct result_facts facts_of_row(sqlite3_stmt *row)
{
    struct result_facts facts = {0};
    int column = 0;
    facts.identity = column_text(row, column++);
    facts.variant = column_text(row, column++);
    facts.options = column_text(row, column++);
    facts.build_id = column_text(row, column++);
    facts.source = column_text(row, column++);
    facts.maker = (uint32_t)sqlite3_column_int64(row, column++);
    facts.revision = (uint32_t)sqlite3_column_int64(row, column++);
    facts.quality = (uint32_t)sqlite3_column_int64(row, column++);
    facts.size = (uint64_t)sqlite3_column_int64(row, column++);
    facts.digest = (uint64_t)sqlite3_column_int64(row, column++);
    facts.created = sqlite3_column_int64(row, column);
    return facts;
}

static bool is_doomed(const struct cache *cache, int64_t number)
{
    VECTOR_EACH (doomed, &cache->doomed)
        if (*doomed == number)
            return true;
    return false;
}

/* Needs read_lock, which the writer takes to remove a result, so the row cannot go meanwhile. */
static struct result *load(struct cache *cache, int64_t number)
{
    pthread_mutex_lock(&cache->lock);
    struct result *result = find_held(cache, number);
    const bool is_gone =
        result ? result->is_removed
               : is_doomed(cache, number) || table_get(&cache->leaving, (uint64_t)number);
    if (result && !is_gone)
        result->references++;
    pthread_mutex_unlock(&cache->lock);
    if (result || is_gone)
        return is_gone ? NULL : result;
    CLEANUP(query_end)
    sqlite3_stmt *row = query(
        &cache->reader, "SELECT " FACT_COLUMNS ", report, trace FROM results r WHERE number = ?",
        "i", number);
    if (!query_next(&cache->reader, row))
        return NULL;
    struct result_facts facts = facts_of_row(row);
    facts.report = column_text(row, NUMBER_COLUMN + 1);
    facts.trace = column_bytes(row, NUMBER_COLUMN + 2);
    result = create(cache, &facts, -1);
    pthread_mutex_lock(&cache->lock);
    if (result)
        hold(result, number);
    pthread_mutex_unlock(&cache->lock);
    return result;
}

struct result *cache_find_number(struct cache *cache, int64_t number)
{
    pthread_mutex_lock(&cache->read_lock);
    struct result *result = load(cache, number);
    end_reading(cache, NULL);
    return result;
}

/* The recent ones are read first, so that one which is being stored is seen in either place. */
void cache_find(struct cache *cache, const char *identity, const char *variant,
                result_list *results)
{
    CLEANUP(number_list_deinit) number_list numbers = {0};
    pthread_mutex_lock(&cache->lock);
    for (struct result *result = TAILQ_LAST(&cache->recent, result_queue); result;
         result = TAILQ_PREV(result, result_queue, in_recent))
        if (!result->is_removed && strcmp(result->facts.identity, identity) == 0 &&
            strcmp(result->facts.variant, variant) == 0 && vector_push(results, result))
            result->references++;
    pthread_mutex_unlock(&cache->lock);
    pthread_mutex_lock(&cache->read_lock);
    query_numbers(&cache->reader,
                  query(&cache->reader,
                        "SELECT number FROM results WHERE identity = ? AND variant = ? ORDER BY "
                        "number DESC LIMIT ?",
                        "tti", identity, variant, (int64_t)MAX_VARIANTS),
                  &numbers);
    VECTOR_EACH (number, &numbers) {
        struct result *result = load(cache, *number);
        if (result && !vector_push(results, result))
            result_release(&result);
    }
    end_reading(cache, NULL);
}

static bool is_named_for(const struct result *result, const char *options)
{
    return result->wants_name && !result->is_removed && strcmp(result->facts.options, options) == 0;
}

struct result *cache_find_id(struct cache *cache, const char *build_id, const char *options)
{
    pthread_mutex_lock(&cache->lock);
    struct result *result = TAILQ_LAST(&cache->recent, result_queue);
    while (result &&
           !(is_named_for(result, options) && strcmp(result->facts.build_id, build_id) == 0))
        result = TAILQ_PREV(result, result_queue, in_recent);
    if (result)
        result->references++;
    pthread_mutex_unlock(&cache->lock);
    if (result)
        return result;
    pthread_mutex_lock(&cache->read_lock);
    const int64_t number =
        execute(&cache->reader, "SELECT result FROM ids WHERE build_id = ? AND options = ?", "tt",
                build_id, options);
    result = number ? load(cache, number) : NULL;
    end_reading(cache, NULL);
    return result;
}

static void append_texts(struct cache *cache, const char *sql, const char *key, string_list *out)
{
    pthread_mutex_lock(&cache->read_lock);
    sqlite3_stmt *row = query(&cache->reader, sql, "t", key);
    while (query_next(&cache->reader, row))
        string_list_add(out, text_of(column_text(row, 0)));
    query_end(&row);
    end_reading(cache, NULL);
}

void cache_list_options(struct cache *cache, const char *build_id, string_list *options)
{
    append_texts(cache, "SELECT options FROM ids WHERE build_id = ?", build_id, options);
}

void cache_list_ids(struct cache *cache, const char *options, string_list *ids)
{
    pthread_mutex_lock(&cache->lock);
    for (const struct result *result = TAILQ_FIRST(&cache->recent); result;
         result = TAILQ_NEXT(result, in_recent))
        if (is_named_for(result, options))
            string_list_add(ids, text_of(result->facts.build_id));
    pthread_mutex_unlock(&cache->lock);
    append_texts(cache, "SELECT build_id FROM ids WHERE options = ?", options, ids);
}

/* Needs `lock`. The result becomes the newest of the recent ones. */
static void hand_to_writer(struct result *result)
{
    struct cache *cache = result->cache;
    if (result->is_recent)
        TAILQ_REMOVE(&cache->recent, result, in_recent);
    else
        result->references++;
    TAILQ_INSERT_TAIL(&cache->recent, result, in_recent);
    cache->queued += !result->has_work;
    cache->queued_bytes += result->has_work ? 0 : result->facts.size;
    result->is_recent = result->has_work = true;
    result->requests++;
    pthread_cond_signal(&cache->has_work);
}

static struct result *admit(struct cache *cache, const struct result_facts *facts, int descriptor,
                            bool is_kept)
{
    struct result *result = create(cache, facts, descriptor);
    if (!result)
        return NULL;
    result->facts.created = now_in_microseconds() / MICROSECONDS;
    pthread_mutex_lock(&cache->lock);
    while (is_kept && (cache->queued >= MAX_QUEUED || cache->queued_bytes >= MAX_QUEUED_BYTES))
        pthread_cond_wait(&cache->did_work, &cache->lock);
    hold(result, ++cache->last_number);
    if (is_kept)
        hand_to_writer(result);
    else
        result->facts.digest = (uint64_t)result->number;
    pthread_mutex_unlock(&cache->lock);
    return result;
}

struct result *cache_put(struct cache *cache, const struct result_facts *facts, int descriptor)
{
    return admit(cache, facts, descriptor, true);
}

struct result *cache_wrap(struct cache *cache, int descriptor, uint64_t size)
{
    return admit(cache, &(struct result_facts){.size = size}, descriptor, false);
}

void cache_publish(struct result *result, bool pin)
{
    pthread_mutex_lock(&result->cache->lock);
    result->wants_name = true;
    result->wants_pin |= pin;
    hand_to_writer(result);
    pthread_mutex_unlock(&result->cache->lock);
}

void cache_touch(struct result *result)
{
    struct cache *cache = result->cache;
    pthread_mutex_lock(&cache->lock);
    if (cache->touches.count < MAX_TOUCHES)
        table_set(&cache->touches, (uint64_t)result->number, (uint64_t)now_in_microseconds());
    pthread_mutex_unlock(&cache->lock);
}

void cache_save_note(struct cache *cache, const char *name, struct span data)
{
    struct error ignored;
    pthread_mutex_lock(&cache->write_lock);
    execute(&cache->writer, "INSERT OR REPLACE INTO notes VALUES (?, ?)", "tb", name, data);
    database_verdict(&cache->writer, &ignored);
    pthread_mutex_unlock(&cache->write_lock);
}

void cache_load_note(struct cache *cache, const char *name, struct buffer *out)
{
    pthread_mutex_lock(&cache->read_lock);
    sqlite3_stmt *row = query(&cache->reader, "SELECT data FROM notes WHERE name = ?", "t", name);
    const struct span data =
        query_next(&cache->reader, row) ? column_bytes(row, 0) : (struct span){0};
    if (data.size)
        buffer_append(out, data.data, data.size);
    query_end(&row);
    end_reading(cache, NULL);
}

static bool is_better(const struct result_facts *one, const struct result_facts *other)
{
    if (one->quality != other->quality)
        return one->quality > other->quality;
    if (one->revision != other->revision)
        return one->revision > other->revision;
    return !one->identity[0] && other->identity[0];
}

struct result *cache_publish_if_better(struct result *candidate, bool pin)
{
    struct cache *cache = candidate->cache;
    pthread_mutex_lock(&cache->publish_lock);
    struct result *winner =
        cache_find_id(cache, candidate->facts.build_id, candidate->facts.options);
    const bool is_kept = winner && is_better(&winner->facts, &candidate->facts);
    if (!is_kept) {
        result_release(&winner);
        winner = result_retain(candidate);
    }
    if (!is_kept || pin)
        cache_publish(winner, pin);
    pthread_mutex_unlock(&cache->publish_lock);
    return winner;
}
