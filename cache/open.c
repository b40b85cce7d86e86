/* The start and end of cache.h: checking the path, opening and closing. */
#include "cache/attach.h"
#include "cache/memory.h"
#include "cache/notes.h"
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

/* With no row, it was either never stored, or has been replaced and is an orphan. */
static struct result *take_over(struct cache *cache, const struct content *content)
{
    struct result *result = cache_find_number(cache, content->result);
    if (result)
        return result;
    const struct result_facts facts = {
        .size = content->size, .digest = content->digest, .created = content->created};
    const int kept = inheritance_take(cache->settings.inheritance, content->result);
    result = result_create(cache, &facts, kept);
    if (!result)
        return NULL;
    result->is_removed = result->is_stored;
    pthread_mutex_lock(&cache->lock);
    memory_add(result, content->result);
    pthread_mutex_unlock(&cache->lock);
    return result;
}

static bool attach_and_inherit(struct cache *cache, struct error *error)
{
    struct inheritance *inheritance = cache->settings.inheritance;
    if (!inheritance)
        return attach_first(cache, error);
    files_inherit(&cache->files, inheritance);
    cache->last_number = inheritance->last_number;
    cache->awaits_open_results = inheritance->open_results.count > 0;
    if (!attach_first(cache, error))
        return false;
    files_pass_on(&cache->files, inheritance);
    VECTOR_EACH (open, &inheritance->open_results)
        if (!(open->result = take_over(cache, &open->content)))
            return fail_memory(error);
    cache->awaits_open_results = false;
    VECTOR_EACH (kept, &inheritance->descriptors) {
        inheritance_keep(inheritance, kept->number, -1);
        close_descriptor(&kept->descriptor);
    }
    vector_deinit(&inheritance->descriptors);
    return true;
}

struct cache *cache_open(const struct cache_settings *settings, struct error *error)
{
    struct cache *cache = malloc(sizeof *cache);
    if (!cache) {
        fail_memory(error);
        return NULL;
    }
    *cache = (struct cache){
        .settings = *settings,
        .readers = READERS_INITIALIZER,
        .publish_lock = PTHREAD_MUTEX_INITIALIZER,
        .write_lock = PTHREAD_MUTEX_INITIALIZER,
        .files = {.lock_file = -1, .locked_database = -1, .keys_lock = PTHREAD_MUTEX_INITIALIZER},
        .database_file = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .did_work = PTHREAD_COND_INITIALIZER,
        .did_remove = PTHREAD_COND_INITIALIZER,
        .idle = TAILQ_HEAD_INITIALIZER(cache->idle),
        .pending = TAILQ_HEAD_INITIALIZER(cache->pending),
    };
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

void cache_close(struct cache *cache)
{
    if (!cache)
        return;
    writer_stop(cache);
    memory_forget_idle(cache);
    detach(cache);
    table_deinit(&cache->touches);
    table_deinit(&cache->unsaved_marks);
    vector_deinit(&cache->discarded);
    free(cache);
}
