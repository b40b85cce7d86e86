#include "cache/memory.h"

#include "cache/rows.h"
#include "convert/base/system.h"

#include <xxhash.h>

#define MAX_IDLE_BYTES (4 * MIB)

const struct result_facts *result_facts(const struct result *result)
{
    return &result->facts;
}

int64_t result_number(const struct result *result)
{
    return result->number;
}

int result_descriptor(const struct result *result)
{
    return result->descriptor;
}

/* One allocation holds the result and its strings. */
struct result *result_create(struct cache *cache, const struct result_facts *facts, int descriptor)
{
    struct result_facts copy = *facts;
    const char **const strings[] = {&copy.identity, &copy.variant, &copy.options,
                                    &copy.build_id, &copy.source,  &copy.report};
    size_t size = sizeof(struct result) + facts->trace.size;
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        size += strlen(*strings[i] ?: "") + 1;
    struct result *result = malloc(size);
    if (!result) {
        close_descriptor(&descriptor);
        return NULL;
    }
    char *next = (char *)(result + 1);
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        const char *string = *strings[i] ?: "";
        *strings[i] = next;
        next = stpcpy(next, string) + 1;
    }
    if (facts->trace.size)
        memcpy(next, facts->trace.data, facts->trace.size);
    copy.trace.data = (const uint8_t *)next;
    *result = (struct result){.cache = cache,
                              .facts = copy,
                              .memory_size = size,
                              .descriptor_lock = PTHREAD_RWLOCK_INITIALIZER,
                              .descriptor = descriptor,
                              .references = 1,
                              .is_stored = descriptor < 0};
    return result;
}

static size_t bucket_of_number(int64_t number)
{
    return (uint64_t)number % BUCKET_COUNT;
}

static size_t bucket_of_text(const char *text)
{
    return XXH3_64bits(text, strlen(text)) % BUCKET_COUNT;
}

void memory_add(struct result *result, int64_t number)
{
    struct cache *cache = result->cache;
    result->number = number;
    LIST_INSERT_HEAD(&cache->by_number[bucket_of_number(number)], result, by_number);
    if (result->descriptor >= 0)
        inheritance_keep(cache->settings.inheritance, number, result->descriptor);
    if (is_upload(&result->facts))
        return;
    struct result_bucket *bucket = &cache->by_input[bucket_of_text(result->facts.identity)];
    LIST_INSERT_HEAD(bucket, result, by_input);
}

struct result *memory_find_number(struct cache *cache, int64_t number)
{
    struct result *result = LIST_FIRST(&cache->by_number[bucket_of_number(number)]);
    while (result && result->number != number)
        result = LIST_NEXT(result, by_number);
    return result;
}

struct result *memory_find_id(struct cache *cache, const char *build_id, const char *options)
{
    struct result *result = LIST_FIRST(&cache->by_id[bucket_of_text(build_id)]);
    for (; result; result = LIST_NEXT(result, by_id))
        if (strcmp(result->facts.build_id, build_id) == 0 &&
            strcmp(result->facts.options, options) == 0)
            break;
    return result;
}

static struct result *skip_to_input(struct result *result, const char *identity,
                                    const char *variant)
{
    for (; result; result = LIST_NEXT(result, by_input))
        if (!result->is_removed && strcmp(result->facts.identity, identity) == 0 &&
            strcmp(result->facts.variant, variant) == 0)
            break;
    return result;
}

struct result *memory_first_of_input(struct cache *cache, const char *identity, const char *variant)
{
    return skip_to_input(LIST_FIRST(&cache->by_input[bucket_of_text(identity)]), identity, variant);
}

struct result *memory_next_of_input(const struct result *result)
{
    return skip_to_input(LIST_NEXT(result, by_input), result->facts.identity,
                         result->facts.variant);
}

bool memory_is_held(struct cache *cache, int64_t number)
{
    const struct result *result = memory_find_number(cache, number);
    return result && result->references;
}

void memory_list_held(struct cache *cache, result_list *results)
{
    for (size_t i = 0; i < BUCKET_COUNT; i++)
        for (struct result *result = LIST_FIRST(&cache->by_number[i]); result;
             result = LIST_NEXT(result, by_number))
            if (result->references && result->is_stored && vector_push(results, result))
                memory_retain(result);
}

void memory_enter_old_file(struct result *result, int64_t number)
{
    TAILQ_INSERT_TAIL(&result->cache->in_old_files, result, in_old_files);
    result->old_number = number;
    result->is_stored = false;
}

void memory_leave_old_file(struct result *result)
{
    if (result->old_number)
        TAILQ_REMOVE(&result->cache->in_old_files, result, in_old_files);
    result->old_number = 0;
}

void memory_list_unstored(struct cache *cache, result_list *results)
{
    struct result *result = NULL;
    TAILQ_FOREACH (result, &cache->pending, in_pending)
        if (!result->is_stored && !result->is_removed && !result->old_number &&
            vector_push(results, result))
            memory_retain(result);
    TAILQ_FOREACH (result, &cache->in_old_files, in_old_files)
        if (!result->is_removed && vector_push(results, result))
            memory_retain(result);
}

void memory_unpublish(struct result *result)
{
    if (result->is_published)
        LIST_REMOVE(result, by_id);
    result->is_published = false;
}

void memory_publish(struct result *result)
{
    struct cache *cache = result->cache;
    const struct result_facts *facts = &result->facts;
    struct result *earlier = memory_find_id(cache, facts->build_id, facts->options);
    if (earlier)
        memory_unpublish(earlier);
    struct result_bucket *bucket = &cache->by_id[bucket_of_text(facts->build_id)];
    LIST_INSERT_HEAD(bucket, result, by_id);
    result->is_published = true;
}

static void leave_siblings(struct result *result)
{
    LIST_REMOVE(result, by_input);
    if (result->is_removed)
        return;
    struct result *sibling =
        memory_first_of_input(result->cache, result->facts.identity, result->facts.variant);
    for (; sibling; sibling = memory_next_of_input(sibling))
        sibling->has_all_siblings = false;
}

void result_close_descriptor(struct result *result)
{
    if (result->descriptor >= 0)
        inheritance_keep(result->cache->settings.inheritance, result->number, -1);
    close_descriptor(&result->descriptor);
}

static void destroy(struct result *result)
{
    memory_unpublish(result);
    LIST_REMOVE(result, by_number);
    if (!is_upload(&result->facts))
        leave_siblings(result);
    result_close_descriptor(result);
    free(result->refusal);
    free(result);
}

static void leave_idle(struct cache *cache, struct result *result)
{
    TAILQ_REMOVE(&cache->idle, result, in_idle);
    cache->idle_bytes -= result->memory_size;
}

static void trim_idle(struct cache *cache, size_t limit)
{
    for (struct result *oldest = TAILQ_FIRST(&cache->idle), *next;
         oldest && cache->idle_bytes > limit; oldest = next) {
        next = TAILQ_NEXT(oldest, in_idle);
        leave_idle(cache, oldest);
        destroy(oldest);
    }
}

void memory_forget(struct result *result)
{
    leave_idle(result->cache, result);
    destroy(result);
}

void memory_forget_idle(struct cache *cache)
{
    trim_idle(cache, 0);
}

struct result *memory_retain(struct result *result)
{
    if (result->references == 0)
        leave_idle(result->cache, result);
    result->references++;
    return result;
}

void memory_release(struct result *result)
{
    struct cache *cache = result->cache;
    if (--result->references)
        return;
    const bool matches_its_row = result->is_stored && !result->is_removed && !result->refusal;
    const bool is_going = table_get(&cache->removing, (uint64_t)result->number);
    if (matches_its_row && !is_going && result->memory_size <= MAX_IDLE_BYTES) {
        TAILQ_INSERT_TAIL(&cache->idle, result, in_idle);
        cache->idle_bytes += result->memory_size;
        trim_idle(cache, MAX_IDLE_BYTES);
        return;
    }
    if (result->is_stored && !matches_its_row) {
        cache->has_free_orphans = true;
        pthread_cond_signal(&cache->has_work);
    }
    destroy(result);
}

void memory_mark_removed(struct result *result)
{
    memory_retain(result);
    memory_unpublish(result);
    result->is_removed = true;
    memory_release(result);
}

bool memory_is_discarded(const struct cache *cache, int64_t number)
{
    return number_list_has(&cache->discarded, number);
}

bool is_discarded(struct cache *cache, int64_t number)
{
    pthread_mutex_lock(&cache->lock);
    const bool answer = memory_is_discarded(cache, number);
    pthread_mutex_unlock(&cache->lock);
    return answer;
}

bool memory_discard(struct cache *cache, int64_t number)
{
    struct result *result = memory_find_number(cache, number);
    const bool was_removed = result && result->is_removed;
    if (result) {
        result->is_replaced = false;
        memory_mark_removed(result);
    }
    if (was_removed || memory_is_discarded(cache, number))
        return false;
    if (vector_push(&cache->discarded, number))
        pthread_cond_signal(&cache->has_work);
    return true;
}

struct result *result_retain(struct result *result)
{
    pthread_mutex_lock(&result->cache->lock);
    memory_retain(result);
    pthread_mutex_unlock(&result->cache->lock);
    return result;
}

void result_release(struct result **result)
{
    if (!*result)
        return;
    struct cache *cache = (*result)->cache;
    pthread_mutex_lock(&cache->lock);
    memory_release(*result);
    pthread_mutex_unlock(&cache->lock);
    *result = NULL;
}

void result_list_deinit(result_list *results)
{
    VECTOR_EACH (result, results)
        result_release(result);
    vector_deinit(results);
}
