/* The start and end of cache.h: checking the path, opening and closing. */
#include "cache/attach.h"
#include "cache/chunks.h"
#include "cache/errands.h"
#include "cache/guest.h"
#include "cache/memory.h"
#include "cache/notes.h"
#include "cache/rescue.h"
#include "cache/schema.h"
#include "cache/writer.h"
#include "convert/base/system.h"
#include "convert/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* In seconds: how long an end waits for a rescue that shows no progress, and is not known to be
 * stuck. */
#define WORK_PATIENCE 600.0

bool cache_check_path(const char *path, struct error *error)
{
    static const char expected[] = "SQLite format 3";
    char lock[PATH_MAX];
    char magic[sizeof expected] = "";
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return true;
    if (format_array(lock, "%s.lock", path) && access(lock, F_OK) == 0)
        return true;
    CLEANUP(close_descriptor) int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return true;
    if (read_all_at(file, magic, sizeof magic, 0) && memcmp(magic, expected, sizeof magic) == 0)
        return true;
    return fail(error, ERROR_DENIED,
                "%s: it is not a cache, or is damaged; give another --cache, or move it away",
                path);
}

bool cache_owns_file(struct cache *cache, dev_t device, ino_t inode)
{
    return files_include(&cache->files, (struct file_key){device, inode});
}

bool cache_is_owned_elsewhere(const struct cache *cache)
{
    return cache->is_owned_elsewhere;
}

static bool choose_path(struct cache *cache, struct error *error)
{
    const char *path = cache->settings.path;
    char folder[PATH_MAX];
    struct stat status;
    struct statfs filesystem;
    format_array(folder, "%.*s/", TEXT_ARGUMENTS(path_directory(path)));
    make_directories(folder, S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
    if (stat(path, &status) == 0 ? !S_ISREG(status.st_mode) : ends_with(path, "/"))
        return fail(error, ERROR_DENIED, "--cache needs a regular file, such as %s/cache.db", path);
    if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) != 0 && errno == EACCES)
        return fail(error, ERROR_DENIED,
                    "the cache belongs to another user; run as that user, or give another --cache");
    if (statfs(folder, &filesystem) == 0 &&
        (filesystem.f_type == NFS_SUPER_MAGIC || (uint32_t)filesystem.f_type == SMB2_SUPER_MAGIC))
        cache_log(cache, "%s: a network filesystem is not safe for the cache; use a local disk",
                  path);
    return format_array(cache->files.path, "%s", path) ||
           fail(error, ERROR_LIMIT, "the path is too long");
}

bool cache_check_format(const char *path, struct error *error)
{
    if (faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) != 0)
        return errno != EACCES || fail_errno(error, "%s", path);
    struct database database = {0};
    database_open(&database, path, SQLITE_OPEN_READONLY);
    const enum schema_state state = schema_inspect(&database);
    const bool is_known = database_forgive(&database);
    database_abandon(&database);
    return !is_known || schema_accept(state, error) || fail_in(error, path);
}

/* Chunks are written in order, so the last one stands for all. */
static bool is_in_file_in_use(struct cache *cache, int64_t number, const struct result_facts *facts)
{
    struct database *reader = readers_take(&cache->readers);
    const bool is_there =
        facts->size && chunks_read(reader, number, facts, NULL, 1, facts->size - 1);
    end_reading(cache, reader, NULL);
    return is_there;
}

/*
 * With no row, it was either never stored, or has been replaced and is an orphan. The writer has
 * no thread yet, so damage is dealt with here.
 */
static bool take_over(struct cache *cache, struct open_result *open)
{
    const int64_t number = open->content.result;
    const struct result_facts facts = {.size = open->content.size,
                                       .digest = open->content.digest,
                                       .created = open->content.created};
    struct error ignored;
    bool has_chunks = false;
    do {
        if ((open->result = cache_find_number(cache, number)))
            return true;
        has_chunks = is_in_file_in_use(cache, number, &facts);
    } while (cache->is_damaged && attach_for_writing(cache, &ignored));
    const int kept = inheritance_take(cache->settings.inheritance, number);
    const bool is_old = kept < 0 && !has_chunks;
    pthread_mutex_lock(&cache->lock);
    struct result *known = memory_find_number(cache, number);
    if (known && known->old_number && !known->is_damaged)
        open->result = memory_retain(known);
    pthread_mutex_unlock(&cache->lock);
    if (known || (is_old && !remains_have_chunks(&cache->remains, number, facts.size)))
        return true;
    if (!(open->result = result_create(cache, &facts, kept)))
        return false;
    open->result->is_removed = kept < 0;
    pthread_mutex_lock(&cache->lock);
    memory_add(open->result, number);
    if (is_old)
        errand_add_orphan(open->result);
    pthread_mutex_unlock(&cache->lock);
    return true;
}

static bool has_content(const struct result *result, const struct content *content)
{
    return result && result->facts.size == content->size && result->facts.digest == content->digest;
}

/* Old files may have the same numbers, and each process settles anew which result keeps one. */
static void follow_renumbering(struct cache *cache, struct open_result *open)
{
    if (has_content(open->result, &open->content))
        return;
    result_release(&open->result);
    struct result *result = NULL;
    pthread_mutex_lock(&cache->lock);
    TAILQ_FOREACH (result, &cache->in_old_files, in_old_files)
        if (!open->result && !result->is_damaged && has_content(result, &open->content))
            open->result = memory_retain(result);
    pthread_mutex_unlock(&cache->lock);
}

static bool attach_and_inherit(struct cache *cache, struct error *error)
{
    struct inheritance *inheritance = cache->settings.inheritance;
    if (!inheritance)
        return attach_first(cache, error);
    cache->last_number = inheritance->last_number;
    cache->awaits_open_results = inheritance->open_results.count > 0;
    if (!attach_first(cache, error))
        return false;
    VECTOR_EACH (open, &inheritance->open_results) {
        if (!take_over(cache, open))
            return fail_memory(error);
        follow_renumbering(cache, open);
    }
    cache->awaits_open_results = false;
    VECTOR_EACH (errand, &cache->rescue.errands)
        inheritance->lost_results += errand->result->is_lost;
    VECTOR_EACH (kept, &inheritance->descriptors) {
        inheritance_keep(inheritance, kept->number, -1);
        close_descriptor(&kept->descriptor);
    }
    vector_deinit(&inheritance->descriptors);
    return true;
}

static struct cache *create(const struct cache_settings *settings)
{
    struct cache *cache = malloc(sizeof *cache);
    if (!cache)
        return NULL;
    *cache = (struct cache){
        .settings = *settings,
        .readers = READERS_INITIALIZER,
        .inbox_lock = PTHREAD_MUTEX_INITIALIZER,
        .publish_lock = PTHREAD_MUTEX_INITIALIZER,
        .write_lock = PTHREAD_MUTEX_INITIALIZER,
        .files = {.lock_file = -1,
                  .database = -1,
                  .log = -1,
                  .keys_lock = PTHREAD_MUTEX_INITIALIZER},
        .remains.lock = PTHREAD_RWLOCK_INITIALIZER,
        .rescue.due = NEVER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .did_work = PTHREAD_COND_INITIALIZER,
        .did_remove = PTHREAD_COND_INITIALIZER,
        .idle = TAILQ_HEAD_INITIALIZER(cache->idle),
        .pending = TAILQ_HEAD_INITIALIZER(cache->pending),
        .in_old_files = TAILQ_HEAD_INITIALIZER(cache->in_old_files),
    };
    return cache;
}

struct cache *cache_open_as_guest(const struct cache_settings *settings)
{
    struct cache *cache = create(settings);
    if (cache)
        cache->is_guest = true;
    return cache;
}

struct cache *cache_open(const struct cache_settings *settings, struct error *error)
{
    if (!sqlite_load(error))
        return NULL;
    struct cache *cache = create(settings);
    if (!cache) {
        fail_memory(error);
        return NULL;
    }
    format_array(cache->files.owner, "%s", settings->owner);
    if (choose_path(cache, error) && attach_and_inherit(cache, error)) {
        notes_settle_limit(cache);
        if (writer_start(cache))
            return cache;
        fail_memory(error);
    }
    error_prefix(error, settings->path);
    cache_close(cache);
    return NULL;
}

/* Needs `lock`. False if the rescue is stuck first. */
static bool await_safety(struct cache *cache, struct heartbeat *heartbeat)
{
    struct rescue *rescue = &cache->rescue;
    uint64_t bytes = cache->bytes_in_use;
    double deadline = clock_seconds() + WORK_PATIENCE;
    rescue->is_at_risk = true;
    writer_hurry_rescue(cache);
    while (rescue->is_at_risk && rescue->due == 0 && clock_seconds() < deadline) {
        condition_wait_until(&cache->did_work, &cache->lock, clock_seconds() + HEARTBEAT_INTERVAL);
        if (bytes != cache->bytes_in_use)
            deadline = clock_seconds() + WORK_PATIENCE;
        bytes = cache->bytes_in_use;
        heartbeat_tick(heartbeat);
    }
    return !rescue->is_at_risk;
}

bool cache_secure(struct cache *cache, void (*beat)(void *context), void *context)
{
    struct heartbeat heartbeat = {.beat = beat, .context = context};
    const bool is_in_place = files_include(&cache->files, key_of_path(cache->files.path));
    pthread_mutex_lock(&cache->lock);
    bool is_safe = (is_in_place && cache->rescue.due == NEVER) || await_safety(cache, &heartbeat);
    pthread_mutex_unlock(&cache->lock);
    if (is_safe)
        return true;
    pthread_mutex_lock(&cache->write_lock);
    is_safe = !rescue_is_at_risk(cache) || rescue_put_off(cache, &heartbeat);
    pthread_mutex_unlock(&cache->write_lock);
    return is_safe;
}

void cache_close(struct cache *cache)
{
    if (!cache)
        return;
    if (cache->has_thread)
        cache_secure(cache, NULL, NULL);
    guest_disconnect(cache);
    writer_stop(cache);
    rescue_close(cache);
    memory_forget_idle(cache);
    detach(cache);
    table_deinit(&cache->touches);
    table_deinit(&cache->unsaved_marks);
    vector_deinit(&cache->discarded);
    vector_deinit(&cache->spoiled);
    free(cache);
}
