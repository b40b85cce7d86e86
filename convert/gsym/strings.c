#include "convert/gsym/strings.h"

#include "convert/base/arena.h"
#include "convert/base/pool.h"
#include "convert/base/vector.h"

#include <pthread.h>
#include <stdatomic.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    SHARD_BITS = 4,
    SHARD_COUNT = 1 << SHARD_BITS,
    FIRST_SLOTS = 256,
    MANY_SLOTS = 1 << 14,
    MAX_SHARD_STRINGS = (1 << (31 - SHARD_BITS)) - 1
};

struct string_slot {
    uint32_t hash;
    uint32_t index; /* 0 marks a free slot */
};

struct shard {
    _Alignas(CACHE_LINE_SIZE) pthread_mutex_t lock;
    struct string_slot *slots;
    size_t slot_count;
    VECTOR(struct text) strings;
    struct arena arena;
};

struct string_table {
    struct shard shards[SHARD_COUNT];
    atomic_bool failed;
};

struct string_table *string_table_create(void)
{
    struct string_table *table = aligned_alloc(CACHE_LINE_SIZE, sizeof *table);
    if (!table)
        return NULL;
    memset(table, 0, sizeof *table);
    for (size_t i = 0; i < SHARD_COUNT; i++) {
        /* The lock is held for a moment, so spinning beats sleeping. */
        table->shards[i].lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
        table->failed |= !vector_push(&table->shards[i].strings, text_of(""));
    }
    if (!table->failed)
        return table;
    string_table_destroy(table);
    return NULL;
}

void string_table_destroy(struct string_table *table)
{
    for (size_t i = 0; table && i < SHARD_COUNT; i++) {
        struct shard *shard = &table->shards[i];
        pthread_mutex_destroy(&shard->lock);
        free(shard->slots);
        vector_deinit(&shard->strings);
        arena_deinit(&shard->arena);
    }
    free(table);
}

static bool grow_slots(struct shard *shard)
{
    /* A small table saves steps. In a large one, fresh pages and cache misses cost more. */
    const size_t count =
        shard->slot_count * (shard->slot_count < MANY_SLOTS ? 4 : 2) ?: FIRST_SLOTS;
    struct string_slot *slots = calloc(count, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < shard->slot_count; i++) {
        if (!shard->slots[i].index)
            continue;
        size_t place = shard->slots[i].hash & (count - 1);
        while (slots[place].index)
            place = (place + 1) & (count - 1);
        slots[place] = shard->slots[i];
    }
    free(shard->slots);
    shard->slots = slots;
    shard->slot_count = count;
    return true;
}

/* The string's index in the shard, or 0 on failure. */
static uint32_t find_or_add(struct shard *shard, struct text text, uint32_t hash)
{
    if (shard->strings.count >= shard->slot_count / 8 * 5 && !grow_slots(shard))
        return 0;
    size_t place = hash & (shard->slot_count - 1);
    for (; shard->slots[place].index; place = (place + 1) & (shard->slot_count - 1)) {
        const struct string_slot slot = shard->slots[place];
        const struct text *known = &shard->strings.items[slot.index];
        if (slot.hash == hash && known->size == text.size &&
            memcmp(known->data, text.data, text.size) == 0)
            return slot.index;
    }
    const uint32_t index = (uint32_t)shard->strings.count;
    char *copy = index < MAX_SHARD_STRINGS ? arena_allocate(&shard->arena, text.size + 1) : NULL;
    if (!copy || !vector_push(&shard->strings, (struct text){copy, text.size}))
        return 0;
    memcpy(copy, text.data, text.size);
    copy[text.size] = 0;
    shard->slots[place] = (struct string_slot){hash, index};
    return index;
}

uint32_t string_table_add(struct string_table *table, struct text text)
{
    if (text.size == 0)
        return 0;
    const uint64_t hash = XXH3_64bits(text.data, text.size);
    const uint32_t which = (uint32_t)(hash >> (64 - SHARD_BITS));
    struct shard *shard = &table->shards[which];
    pthread_mutex_lock(&shard->lock);
    const uint32_t index = find_or_add(shard, text, (uint32_t)hash);
    pthread_mutex_unlock(&shard->lock);
    if (index == 0)
        table->failed = true;
    return index ? index << SHARD_BITS | which : 0;
}

bool string_table_failed(const struct string_table *table)
{
    return table->failed;
}

struct text string_table_get(const struct string_table *table, uint32_t number)
{
    return table->shards[number & (SHARD_COUNT - 1)].strings.items[number >> SHARD_BITS];
}

uint32_t string_table_limit(const struct string_table *table)
{
    size_t most = 0;
    for (size_t i = 0; i < SHARD_COUNT; i++)
        most = MAX(most, table->shards[i].strings.count);
    return (uint32_t)most << SHARD_BITS;
}
