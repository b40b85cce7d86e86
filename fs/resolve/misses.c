#include "fs/resolve/misses.h"

#include "convert/base/vector.h"

#include <inttypes.h>
#include <time.h>
#include <xxhash.h>

static uint64_t hash_of(const struct build_id *id)
{
    return XXH3_64bits(id->bytes, id->size);
}

/* These two need the lock. */
static uint32_t find(const struct misses *misses, const struct build_id *id)
{
    const uint64_t hash = hash_of(id);
    const uint32_t count = misses->count;
    for (uint32_t i = 0; i < count; i++)
        if (misses->hashes[i] == hash && build_id_equal(&misses->items[i].id, id))
            return i;
    return NO_INDEX;
}

static uint32_t free_place(struct misses *misses)
{
    if (misses->count < MAX_MISSES)
        return misses->count++;
    uint32_t oldest = 0;
    for (uint32_t i = 1; i < MAX_MISSES; i++)
        if (misses->turns[i] < misses->turns[oldest])
            oldest = i;
    return oldest;
}

void misses_add(struct misses *misses, const struct build_id *id)
{
    const int64_t now = time(NULL);
    pthread_mutex_lock(&misses->lock);
    uint32_t place = find(misses, id);
    if (place == NO_INDEX) {
        place = free_place(misses);
        misses->hashes[place] = hash_of(id);
        misses->items[place] = (struct miss){.id = *id, .first = now};
    }
    misses->turns[place] = ++misses->turn;
    misses->items[place].count++;
    misses->items[place].last = now;
    pthread_mutex_unlock(&misses->lock);
}

void misses_remove(struct misses *misses, const struct build_id *id)
{
    if (misses->count == 0)
        return;
    pthread_mutex_lock(&misses->lock);
    const uint32_t place = find(misses, id);
    if (place != NO_INDEX) {
        misses->items[place].id.size = 0;
        misses->turns[place] = 0;
    }
    pthread_mutex_unlock(&misses->lock);
}

static int compare_most_wanted_first(const void *left_pointer, const void *right_pointer)
{
    const struct miss *left = left_pointer;
    const struct miss *right = right_pointer;
    return compare_numbers(right->count, left->count) ?: compare_numbers(right->last, left->last);
}

static void append_time(struct buffer *out, int64_t seconds)
{
    char text[32];
    struct tm parts;
    strftime(text, sizeof text, "%FT%TZ", gmtime_r(&(time_t){seconds}, &parts));
    buffer_printf(out, "\t%s", text);
}

void misses_describe(struct misses *misses, struct buffer *out)
{
    VECTOR(struct miss) sorted = {0};
    pthread_mutex_lock(&misses->lock);
    for (uint32_t i = 0; i < misses->count; i++)
        if (misses->items[i].id.size)
            out->failed |= !vector_push(&sorted, misses->items[i]);
    pthread_mutex_unlock(&misses->lock);
    vector_sort(&sorted, compare_most_wanted_first);
    buffer_printf(out, "# id\tcount\tfirst\tlast\n");
    VECTOR_EACH (miss, &sorted) {
        buffer_printf(out, "%s\t%" PRIu64, build_id_format(&miss->id).digits, miss->count);
        append_time(out, miss->first);
        append_time(out, miss->last);
        buffer_printf(out, "\n");
    }
    vector_deinit(&sorted);
}
