#include "fs/symbolize/known_names.h"

#include "convert/base/table.h"

#include <pthread.h>
#include <xxhash.h>

/* A full shard has 3 MiB of entries, and a table of 1 MiB. */
enum { SHARD_COUNT = 16, MAX_SHARD_BYTES = 3 * MIB, MAX_SHARD_NAMES = 32 * KIB };

/* The name and its text follow. */
struct entry {
    int flags;
    uint32_t name_size, text_size;
};

/* A name's hash chooses its shard, so threads seldom wait for each other. */
struct shard {
    _Alignas(CACHE_LINE_SIZE) pthread_mutex_t lock;
    struct table places; /* from a hash to a place in `entries`, plus 1 */
    struct buffer entries;
};

/* They are global because gsymfs_demangle takes no handle. */
static struct shard shards[SHARD_COUNT] = {
    [0 ... SHARD_COUNT - 1] = {.lock = PTHREAD_MUTEX_INITIALIZER}};

struct name_key name_key_for(struct text name, int flags)
{
    /* The address differs from run to run, so no file can have its names crowd one slot. */
    const uint64_t seed = (uintptr_t)shards + (uint32_t)flags;
    return (struct name_key){name, flags, XXH3_64bits_withSeed(name.data, name.size, seed)};
}

static void forget(struct shard *shard)
{
    table_deinit(&shard->places);
    buffer_deinit(&shard->entries);
}

static void lock_all(void)
{
    for (size_t i = 0; i < SHARD_COUNT; i++)
        pthread_mutex_lock(&shards[i].lock);
}

static void unlock_all(void)
{
    for (size_t i = 0; i < SHARD_COUNT; i++)
        pthread_mutex_unlock(&shards[i].lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(lock_all, unlock_all, unlock_all);
}

/* A program may unload the library and go on. */
__attribute__((destructor)) static void forget_all(void)
{
    for (size_t i = 0; i < SHARD_COUNT; i++) {
        if (pthread_mutex_trylock(&shards[i].lock) != 0)
            continue;
        forget(&shards[i]);
        pthread_mutex_unlock(&shards[i].lock);
    }
}

static bool recall(const struct shard *shard, const struct name_key *key, struct buffer *out)
{
    const uint64_t place = table_get(&shard->places, key->hash);
    if (!place)
        return false;
    struct entry entry;
    memcpy(&entry, shard->entries.data + place - 1, sizeof entry);
    const uint8_t *name = shard->entries.data + place - 1 + sizeof entry;
    if (entry.flags != key->flags || entry.name_size != key->name.size ||
        memcmp(name, key->name.data, entry.name_size) != 0)
        return false;
    if (out)
        buffer_append(out, name + entry.name_size, entry.text_size);
    return true;
}

bool known_names_recall(const struct name_key *key, struct buffer *out)
{
    struct shard *shard = &shards[key->hash % SHARD_COUNT];
    pthread_mutex_lock(&shard->lock);
    const bool is_known = recall(shard, key, out);
    pthread_mutex_unlock(&shard->lock);
    return is_known;
}

static void remember(struct shard *shard, const struct name_key *key, struct text text)
{
    const struct entry entry = {key->flags, (uint32_t)key->name.size, (uint32_t)text.size};
    const size_t size = sizeof entry + key->name.size + text.size;
    struct buffer *entries = &shard->entries;
    if (size > MAX_SHARD_BYTES)
        return;
    if (entries->size + size > MAX_SHARD_BYTES || shard->places.count == MAX_SHARD_NAMES)
        forget(shard);
    if (!buffer_reserve(entries, size) || !table_set(&shard->places, key->hash, entries->size + 1))
        return;
    buffer_append(entries, &entry, sizeof entry);
    buffer_append(entries, key->name.data, key->name.size);
    buffer_append(entries, text.data, text.size);
}

void known_names_remember(const struct name_key *key, struct text text)
{
    struct shard *shard = &shards[key->hash % SHARD_COUNT];
    pthread_mutex_lock(&shard->lock);
    remember(shard, key, text);
    pthread_mutex_unlock(&shard->lock);
}
