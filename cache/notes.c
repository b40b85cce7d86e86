#include "cache/notes.h"

#include "cache/guest.h"
#include "cache/rows.h"
#include "cache/schema.h"
#include "cache/transaction.h"
#include "convert/base/text.h"

#define LIMIT_NOTE "size limit"

static void save_note(struct cache *cache, const char *name, struct span data)
{
    if (!cache->is_writable)
        return;
    transaction_begin(cache);
    execute(&cache->writer, "INSERT OR REPLACE INTO notes VALUES (?, ?)", "tb", name, data);
    transaction_end(cache);
    database_forgive(&cache->writer);
}

void cache_save_note(struct cache *cache, const char *name, struct span data)
{
    pthread_mutex_lock(&cache->write_lock);
    save_note(cache, name, data);
    pthread_mutex_unlock(&cache->write_lock);
}

void cache_load_note(struct cache *cache, const char *name, struct buffer *out)
{
    if (cache->is_guest) {
        guest_load_note(cache, name, out);
        return;
    }
    struct database *reader = readers_take(&cache->readers);
    const bool is_there = note_read(reader, name, out);
    end_reading(cache, reader, NULL);
    if (!is_there)
        remains_note(&cache->remains, name, out);
}

static void carry(struct cache *cache, const char *name)
{
    CLEANUP(buffer_deinit) struct buffer data = {0};
    if (remains_note(&cache->remains, name, &data) && !data.failed)
        execute(&cache->writer, "INSERT OR IGNORE INTO notes VALUES (?, ?)", "tb", name,
                buffer_span(&data));
}

void notes_carry(struct cache *cache, const char *build_id)
{
    char second[NAME_MAX];
    carry(cache, build_id);
    if (format_array(second, "%s" SECOND_NOTE, build_id))
        carry(cache, second);
}

bool check_cache_size(uint64_t size, struct error *error)
{
    return size >= SMALLEST_CACHE ||
           fail(error, ERROR_LIMIT,
                "--cache-size is %ju bytes, which is too small for any cache; give at least %juK, "
                "with a unit, as in 500M",
                (uintmax_t)size, (uintmax_t)(SMALLEST_CACHE / KIB));
}

void notes_save_limit(struct cache *cache)
{
    CLEANUP(buffer_deinit) struct buffer note = {0};
    buffer_uint(&note, sizeof cache->settings.size_limit, cache->settings.size_limit);
    save_note(cache, LIMIT_NOTE, buffer_span(&note));
}

void notes_settle_limit(struct cache *cache)
{
    CLEANUP(buffer_deinit) struct buffer note = {0};
    struct error error;
    cache_load_note(cache, LIMIT_NOTE, &note);
    struct cursor saved = cursor_at(buffer_span(&note), 0, false);
    const uint64_t last = cursor_u64(&saved);
    uint64_t limit = cache->settings.size_limit;
    if (limit && !check_cache_size(limit, &error)) {
        cache_log(cache, "%s. It is ignored, and nothing is evicted for it", error.message);
        limit = 0;
    }
    if (!limit)
        limit = last >= SMALLEST_CACHE ? last : cache->settings.default_limit;
    cache->settings.size_limit = limit;
    if (limit != last || cache->remains.files.count)
        notes_save_limit(cache);
}
