#include "cache/attach.h"

#include "cache/memory.h"
#include "cache/notes.h"
#include "cache/numbers.h"
#include "cache/rescue.h"
#include "cache/schema.h"
#include "cache/transaction.h"
#include "convert/base/system.h"

#include <fcntl.h>
#include <unistd.h>

/* Debian's SQLite would overwrite all that is evicted with zeros. */
#define WRITER_PRAGMAS                                                                             \
    "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 0; "     \
    "PRAGMA temp_store = MEMORY"

/* After a slow attempt to open the file fails, the next waits this many times as long. */
#define ATTEMPT_REST_FACTOR 20
#define QUICK_ATTEMPT 0.1

#define EVERY_NUMBER INT64_MAX

/* If it fails, the connection stays open, so that a damaged file can still be read. */
static bool open_writer(struct cache *cache, int64_t last_known, struct error *error)
{
    struct database *writer = &cache->writer;
    cache->database_file = files_open_database(&cache->files, error);
    if (cache->database_file < 0)
        return false;
    database_open(writer, cache->files.path, SQLITE_OPEN_READWRITE);
    const enum schema_state state = schema_inspect(writer);
    if (!database_verdict(writer, error) || !schema_accept(state, error))
        return false;
    database_script(writer, WRITER_PRAGMAS);
    if (state != SCHEMA_CURRENT)
        schema_upgrade(writer);
    numbers_adopt(cache, last_known);
    numbers_continue_after(cache, writer);
    cache->bytes_in_use = bytes_in_use(writer);
    return database_verdict(writer, error);
}

static void abandon_writer(struct cache *cache)
{
    database_abandon(&cache->writer);
    close_descriptor(&cache->database_file);
}

/* The readers must be paused and closed. */
static bool start_writing(struct cache *cache, struct error *error)
{
    files_remember(&cache->files);
    if (!readers_open(&cache->readers, cache->files.path, error))
        return false;
    cache->last_known_number = EVERY_NUMBER;
    cache->is_writable = true;
    if (!cache->awaits_open_results)
        orphans_sweep(cache);
    database_forgive(&cache->writer);
    files_take_reserve(&cache->files);
    return true;
}

/* The readers must be paused. */
static bool start_reading_only(struct cache *cache, struct error *error)
{
    struct database *reader = &cache->readers.connections[0];
    readers_close(&cache->readers);
    abandon_writer(cache);
    files_remember(&cache->files);
    if (!readers_open_alone(&cache->readers, cache->files.path, error))
        return false;
    const int64_t highest = numbers_continue_after(cache, reader);
    cache->last_known_number = MIN(cache->last_known_number, highest);
    database_forgive(reader);
    return true;
}

static bool set_aside(struct cache *cache, struct error *error)
{
    char name[PATH_MAX];
    if (!files_set_aside(&cache->files, now_in_microseconds(), name, error))
        return false;
    cache->was_set_aside = true;
    cache_log(cache, "%s: the cache is damaged; it is set aside as %s", cache->files.path, name);
    return true;
}

static bool open_other_file(struct cache *cache, struct error *error)
{
    files_delete_log(&cache->files);
    if (open_writer(cache, 0, error))
        return true;
    if (!cache->writer.is_damaged || !set_aside(cache, error))
        return false;
    abandon_writer(cache);
    return open_writer(cache, 0, error);
}

/* The file in use is no longer at the path. It is read from until the one that is there is ready.
 */
static bool move_to_other_file(struct cache *cache, struct error *error)
{
    struct database old = cache->writer;
    int old_file = cache->database_file;
    cache->writer = (struct database){0};
    if (!open_other_file(cache, error)) {
        abandon_writer(cache);
        cache->writer = old;
        cache->database_file = old_file;
        return false;
    }
    files_remember(&cache->files);
    const size_t count = rescue_irreplaceable(cache, &old);
    readers_pause(&cache->readers);
    rescue_held(cache, old.connection ? &old : &cache->readers.connections[0]);
    sync_file(cache);
    database_forgive(&cache->writer);
    readers_close(&cache->readers);
    database_abandon(&old);
    close_descriptor(&old_file);
    pthread_mutex_lock(&cache->lock);
    cache->is_damaged = false;
    pthread_mutex_unlock(&cache->lock);
    struct error ignored;
    const bool is_started = start_writing(cache, error);
    if (!is_started)
        start_reading_only(cache, &ignored);
    readers_resume(&cache->readers);
    cache_log(cache,
              "%s: going on with a new file; results that cannot be made again and were carried "
              "over: %zu",
              cache->files.path, count);
    return is_started;
}

/* The database is in place, but it was only read so far, or its log was deleted. */
static bool reopen(struct cache *cache, struct error *error)
{
    struct error ignored;
    if (cache->writer.connection) {
        sync_file(cache);
        if (!database_verdict(&cache->writer, error))
            return false;
        files_delete_log(&cache->files);
    } else if (faccessat(AT_FDCWD, cache->files.path, W_OK, AT_EACCESS) != 0) {
        return fail(error, ERROR_SYSTEM, "%m");
    }
    readers_pause(&cache->readers);
    readers_close(&cache->readers);
    abandon_writer(cache);
    files_release_reserve(&cache->files);
    pthread_mutex_lock(&cache->lock);
    cache->generation++;
    memory_forget_idle(cache);
    pthread_mutex_unlock(&cache->lock);
    const bool is_started =
        open_writer(cache, cache->last_known_number, error) && start_writing(cache, error);
    if (!is_started)
        start_reading_only(cache, &ignored);
    readers_resume(&cache->readers);
    return is_started;
}

static bool is_ready(const struct cache *cache)
{
    for (enum file_role role = FILE_DATABASE; role <= FILE_LOG_INDEX; role++)
        if (!files_in_place(&cache->files, role))
            return false;
    return cache->writer.connection && !cache->writer.is_damaged;
}

static bool attach_again(struct cache *cache, struct error *error)
{
    if (!files_in_place(&cache->files, FILE_DATABASE))
        return move_to_other_file(cache, error);
    if (cache->writer.is_damaged)
        return set_aside(cache, error) && move_to_other_file(cache, error);
    return reopen(cache, error);
}

static void log_obstacle(const struct cache *cache)
{
    cache_log(cache, "%s: cannot write the cache, so new results are not kept: %s",
              cache->files.path, cache->obstacle.message);
}

static bool get_ready(struct cache *cache)
{
    const double start = clock_seconds();
    if (start < cache->next_attempt || !files_take_ownership(&cache->files, &cache->obstacle))
        return false;
    if (is_ready(cache))
        return true;
    if (attach_again(cache, &cache->obstacle)) {
        notes_save_limit(cache);
        return true;
    }
    const double seconds = clock_seconds() - start;
    cache->next_attempt = seconds < QUICK_ATTEMPT ? 0 : start + ATTEMPT_REST_FACTOR * seconds;
    return false;
}

bool attach_for_writing(struct cache *cache, struct error *error)
{
    pthread_mutex_lock(&cache->lock);
    cache->writer.is_damaged |= cache->is_damaged;
    cache->is_damaged = false;
    pthread_mutex_unlock(&cache->lock);
    const bool was_writable = cache->is_writable;
    cache->is_writable = get_ready(cache);
    if (cache->is_writable && !was_writable)
        cache_log(cache, "%s: the cache can be written again", cache->files.path);
    if (cache->is_writable)
        return true;
    if (was_writable)
        log_obstacle(cache);
    return fail(error, ERROR_DENIED, "%s: the cache cannot be written: %s", cache->files.path,
                cache->obstacle.message);
}

bool attach_first(struct cache *cache, struct error *error)
{
    cache->last_known_number = EVERY_NUMBER;
    if (!files_take_ownership(&cache->files, error))
        return false;
    if (open_writer(cache, EVERY_NUMBER, error) && start_writing(cache, error))
        return true;
    if (cache->writer.is_damaged && set_aside(cache, error) && move_to_other_file(cache, error))
        return true;
    if (error->kind == ERROR_DENIED || error->kind == ERROR_BUSY) {
        abandon_writer(cache);
        return false;
    }
    cache->obstacle = *error;
    log_obstacle(cache);
    return start_reading_only(cache, error);
}

void detach(struct cache *cache)
{
    readers_close(&cache->readers);
    if (is_ready(cache))
        database_close(&cache->writer);
    abandon_writer(cache);
    if (cache->has_thread)
        files_take_reserve(&cache->files);
    files_close(&cache->files);
}
