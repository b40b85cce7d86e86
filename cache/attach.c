#include "cache/attach.h"

#include "cache/errands.h"
#include "cache/memory.h"
#include "cache/notes.h"
#include "cache/numbers.h"
#include "cache/schema.h"
#include "cache/transaction.h"
#include "convert/base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Debian's SQLite would overwrite all that is evicted with zeros. */
#define WRITER_PRAGMAS                                                                             \
    "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 0; "     \
    "PRAGMA temp_store = MEMORY"

/* After a slow attempt to open the file fails, the next waits this many times as long. */
#define ATTEMPT_REST_FACTOR 20
#define QUICK_ATTEMPT 0.1

/* To open the file, if it proves damaged, or a part of it is deleted meanwhile. */
enum { MAX_TRIES = 4 };

#define EVERY_NUMBER INT64_MAX

static bool open_writer(struct cache *cache, struct error *error)
{
    struct database *writer = &cache->writer;
    /* An old file that is moved back must not be written while it is read as one. */
    const struct old_file *returned = remains_find(&cache->remains, cache->files.path);
    if (returned && !files_set_aside(&cache->files, returned->identity, error))
        return false;
    if (!remains_gather(&cache->remains, &cache->files, error))
        return false;
    numbers_skip_to(cache, cache->remains.highest_number);
    if (!files_open_database(&cache->files, error))
        return false;
    database_open(writer, cache->files.path, SQLITE_OPEN_READWRITE);
    const enum schema_state state = schema_inspect(writer);
    if (!database_verdict(writer, error) || !schema_accept(state, error))
        return false;
    /* If so, SQLite has begun another log, and has not seen the commits in that one. */
    if (files_lack_log(&cache->files))
        return fail(error, ERROR_SYSTEM, "its log was deleted");
    database_script(writer, WRITER_PRAGMAS);
    if (state != SCHEMA_CURRENT)
        schema_upgrade(writer);
    files_hold_log(&cache->files);
    numbers_adopt(cache, cache->last_known_number);
    numbers_continue_after(cache, writer);
    cache->bytes_in_use = bytes_in_use(writer);
    return database_verdict(writer, error);
}

/* The functions from here to `change_files` need paused readers. */

static void close_connections(struct cache *cache)
{
    readers_close(&cache->readers);
    database_abandon(&cache->writer);
}

static bool start_writing(struct cache *cache, struct error *error)
{
    if (!readers_open(&cache->readers, cache->files.path, error))
        return false;
    if (!files_are_whole(&cache->files))
        return fail(error, ERROR_SYSTEM, "a part of it was deleted");
    files_use(&cache->files);
    cache->last_known_number = EVERY_NUMBER;
    errands_take_up(cache, &cache->writer);
    if (!database_verdict(&cache->writer, error))
        return false;
    cache->is_writable = true;
    /* A new log starts as large as the empty tables, and the disk may be nearly full. */
    if (cache->remains.files.count)
        shrink_file(cache);
    if (!cache->awaits_open_results)
        orphans_sweep(cache);
    database_forgive(&cache->writer);
    files_take_reserve(&cache->files);
    return true;
}

static bool is_lost(const struct cache *cache)
{
    return cache->files.database >= 0 &&
           (cache->writer.is_damaged || !files_in_place(&cache->files, FILE_DATABASE));
}

/* Makes the file in use an old one too. It can still be read meanwhile. */
static bool keep_as_old(struct cache *cache, struct error *error)
{
    struct files *files = &cache->files;
    const bool is_in_place = files_in_place(files, FILE_DATABASE);
    if (!is_in_place && !files->is_used)
        return true;
    /* Before there is a new file, which cache_secure would take for a sign that all is well. */
    pthread_mutex_lock(&cache->lock);
    cache->rescue.due = MIN(cache->rescue.due, clock_seconds());
    pthread_mutex_unlock(&cache->lock);
    if (is_in_place) {
        files_hold_log(files);
        if (!files_set_aside(files, identity_of_descriptor(files->database), error))
            return false;
        cache->was_set_aside = true;
        cache_log(cache, "%s: the cache is damaged; what it holds is being rescued", files->path);
    } else {
        cache_log(cache, "%s: it was deleted or replaced; what it held is being rescued",
                  files->path);
    }
    return remains_add_current(&cache->remains, files, error);
}

static void leave_file(struct cache *cache)
{
    close_connections(cache);
    errands_add_held(cache);
    files_leave_database(&cache->files);
    cache->last_known_number = 0;
}

static bool open_for_writing(struct cache *cache, struct error *error)
{
    for (uint32_t tries = 0; tries < MAX_TRIES; tries++) {
        close_connections(cache);
        files_release_reserve(&cache->files);
        if (open_writer(cache, error) && start_writing(cache, error))
            return true;
        cache->writer.is_damaged |= error->kind == ERROR_DAMAGED;
        if (is_lost(cache)) {
            if (!keep_as_old(cache, error))
                return false;
            leave_file(cache);
        } else if (error->kind != ERROR_SYSTEM || error->number == ENOSPC) {
            return false;
        }
    }
    return false;
}

/* A file with no known number is not read, since its numbers may stand for other results here. */
static bool open_for_reading(struct cache *cache, struct error *error)
{
    const char *path = cache->last_known_number ? cache->files.path : NULL;
    bool is_damaged = false;
    close_connections(cache);
    const bool is_open = readers_open_alone(&cache->readers, path, &is_damaged, error);
    /* A file that another process is writing may only seem so. */
    cache->writer.is_damaged = is_damaged && !cache->is_owned_elsewhere;
    return is_open;
}

static bool start_reading_only(struct cache *cache, struct error *error)
{
    struct database *reader = &cache->readers.connections[0];
    bool is_open = open_for_reading(cache, error);
    /* The attempt to write it may have ended before its deletion, or short of its damage. */
    if (is_lost(cache) && keep_as_old(cache, error)) {
        leave_file(cache);
        is_open = open_for_reading(cache, error);
    }
    if (!is_open)
        return false;
    numbers_skip_to(cache, cache->remains.highest_number);
    const int64_t highest = numbers_continue_after(cache, reader);
    cache->last_known_number = MIN(cache->last_known_number, highest);
    database_forgive(reader);
    if (cache->last_known_number)
        files_use(&cache->files);
    else if (!cache->files.is_used)
        files_close_database(&cache->files);
    errands_take_up(cache, reader);
    database_forgive(reader);
    return true;
}

static bool change_files(struct cache *cache, bool leaves, bool is_owner, struct error *error)
{
    struct error ignored;
    readers_pause(&cache->readers);
    pthread_mutex_lock(&cache->lock);
    cache->generation++;
    cache->is_damaged = false;
    memory_forget_idle(cache);
    pthread_mutex_unlock(&cache->lock);
    if (leaves)
        leave_file(cache);
    const bool is_writable = is_owner && open_for_writing(cache, error);
    if (!is_writable)
        start_reading_only(cache, &ignored);
    pthread_mutex_lock(&cache->lock);
    cache->generation++;
    cache->attachments++;
    pthread_cond_broadcast(&cache->did_work);
    pthread_mutex_unlock(&cache->lock);
    readers_resume(&cache->readers);
    return is_writable;
}

static bool is_ready(const struct cache *cache)
{
    return cache->writer.connection && !cache->writer.is_damaged && files_are_whole(&cache->files);
}

static bool take_ownership(struct cache *cache, struct error *error)
{
    const bool is_owner = files_take_ownership(&cache->files, error);
    cache->is_owned_elsewhere = !is_owner;
    return is_owner;
}

static bool attach_again(struct cache *cache, struct error *error)
{
    const bool leaves = is_lost(cache);
    if (leaves && !keep_as_old(cache, error))
        return false;
    const bool is_owner = take_ownership(cache, error);
    if (!leaves && (!is_owner || is_ready(cache)))
        return is_owner;
    if (!leaves && cache->files.database >= 0 &&
        faccessat(AT_FDCWD, cache->files.path, W_OK, AT_EACCESS) != 0)
        return fail(error, ERROR_SYSTEM, "%m");
    if (!change_files(cache, leaves, is_owner, error))
        return false;
    notes_save_limit(cache);
    return true;
}

static void log_obstacle(const struct cache *cache)
{
    cache_log(cache, "%s: cannot write the cache, so new results are not kept: %s",
              cache->files.path, cache->obstacle.message);
}

static bool get_ready(struct cache *cache)
{
    const double start = clock_seconds();
    if (start < cache->next_attempt && !is_lost(cache))
        return false;
    const bool was_lost = is_lost(cache);
    if (attach_again(cache, &cache->obstacle))
        return true;
    const double seconds = was_lost ? 0 : clock_seconds() - start;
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

/* Afterwards the file at the path is known only if the process before had it in use. */
static bool inherit(struct cache *cache, struct inheritance *inheritance, struct error *error)
{
    files_inherit(&cache->files, inheritance);
    if (!remains_inherit(&cache->remains, &cache->files, inheritance, error))
        return false;
    if (is_lost(cache)) {
        if (!keep_as_old(cache, error))
            return false;
        leave_file(cache);
    }
    if (cache->remains.files.count && cache->files.database < 0)
        cache->last_known_number = 0;
    return true;
}

bool attach_first(struct cache *cache, struct error *error)
{
    cache->last_known_number = EVERY_NUMBER;
    if (cache->settings.inheritance && !inherit(cache, cache->settings.inheritance, error))
        return false;
    /* Its old files must be served, whatever has come to be at the path. */
    const bool must_go_on = cache->last_known_number == 0;
    if (take_ownership(cache, error) && open_for_writing(cache, error))
        return true;
    if (!must_go_on && (error->kind == ERROR_DENIED || error->kind == ERROR_BUSY)) {
        database_abandon(&cache->writer);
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
    database_abandon(&cache->writer);
    if (cache->has_thread)
        files_take_reserve(&cache->files);
    files_close(&cache->files);
}
