/* Owning the file, and getting a usable database out of whatever state it is in. */
#include "cache/state.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LIMIT_NOTE "size limit"

/* Debian's SQLite would overwrite all that is evicted with zeros. */
#define WRITER_PRAGMAS                                                                             \
    "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF; PRAGMA journal_size_limit = 0; "     \
    "PRAGMA temp_store = MEMORY"

void cache_log(const struct cache *cache, const char *format, ...)
{
    char message[2 * ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cache->settings.log(message);
}

/* Where no lock file can be made, nothing can be written either, so there is nothing to own. */
static bool take_ownership(struct cache *cache, struct error *error)
{
    char path[PATH_MAX];
    format_array(path, "%s.lock", cache->path);
    cache->lock_file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    /* On a read-only disk, the name in the file is an earlier owner's. */
    const bool is_stale = cache->lock_file < 0 && errno == EROFS;
    if (cache->lock_file < 0)
        cache->lock_file = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (cache->lock_file < 0)
        return true;
    if (flock(cache->lock_file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        CLEANUP(buffer_deinit) struct buffer owner = {0};
        if (!is_stale)
            read_file(AT_FDCWD, path, PATH_MAX, &owner);
        return fail(error, ERROR_BUSY, "the cache is in use by %s",
                    owner.size ? buffer_string(&owner) : "another process");
    }
    if (ftruncate(cache->lock_file, 0) == 0)
        write_all(cache->lock_file, cache->settings.owner, strlen(cache->settings.owner));
    return true;
}

static bool accept_schema(struct database *database, enum schema_state state, struct error *error)
{
    if (state != SCHEMA_NEWER && state != SCHEMA_FOREIGN)
        return true;
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return fail(
        error, ERROR_DENIED,
        state == SCHEMA_NEWER
            ? "the cache was written by a newer release of gsymfs; upgrade, or give another --cache"
            : "it is another program's database; give another --cache");
}

static void sweep_orphans(struct cache *cache)
{
    CLEANUP(number_list_deinit) number_list orphans = {0};
    query_numbers(&cache->writer, query(&cache->writer, "SELECT result FROM orphans", ""),
                  &orphans);
    VECTOR_EACH (number, &orphans)
        delete_chunks(cache, *number);
}

static void remember_files(struct cache *cache)
{
    static const char *const suffixes[] = {"", "-wal", "-shm", ".lock"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char path[PATH_MAX];
        struct stat status = {0};
        format_array(path, "%s%s", cache->path, suffixes[i]);
        stat(path, &status);
        cache->files[i].device = status.st_dev;
        cache->files[i].inode = status.st_ino;
    }
}

bool cache_owns_file(struct cache *cache, dev_t device, ino_t inode)
{
    bool is_own = false;
    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < COUNT_OF(cache->files); i++)
        is_own |= cache->files[i].device == device && cache->files[i].inode == inode;
    pthread_mutex_unlock(&cache->lock);
    return is_own;
}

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

static bool attach_writable(struct cache *cache, struct error *error)
{
    struct database *writer = &cache->writer;
    /* SQLite would let others read the file. It gives the log the same mode. */
    int file = open(cache->path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return fail(error, ERROR_SYSTEM, "%m");
    close_descriptor(&file);
    database_open(writer, cache->path, SQLITE_OPEN_READWRITE);
    const enum schema_state state = schema_inspect(writer);
    if (!database_verdict(writer, error) || !accept_schema(writer, state, error))
        return false;
    database_script(writer, WRITER_PRAGMAS);
    if (state == SCHEMA_OLDER)
        schema_upgrade(writer);
    cache->last_number =
        MAX(cache->last_number, execute(writer,
                                        "SELECT max((SELECT ifnull(max(number), 0) FROM results), "
                                        "(SELECT ifnull(max(result), 0) FROM orphans))",
                                        ""));
    if (!database_verdict(writer, error))
        return false;
    sweep_orphans(cache);
    database_verdict(writer, error);
    database_open(&cache->reader, cache->path, SQLITE_OPEN_READONLY);
    return database_verdict(&cache->reader, error);
}

/* A log's index needs a writable folder unless it is kept in memory, which takes an exclusive lock.
 */
static bool attach_read_only(struct cache *cache, struct error *error)
{
    static const char *const modes[] = {"vfs=unix-none", "immutable=1"};
    struct database *reader = &cache->reader;
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        CLEANUP(buffer_deinit) struct buffer uri = {0};
        struct error ignored;
        buffer_printf(&uri, "file:");
        for (const char *letter = cache->path; *letter; letter++)
            buffer_printf(&uri, "%%%02x", (unsigned char)*letter);
        buffer_printf(&uri, "?%s", modes[i]);
        database_open(reader, buffer_string(&uri), SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
        database_script(reader, "PRAGMA locking_mode = EXCLUSIVE");
        const enum schema_state state = schema_inspect(reader);
        cache->last_number = MAX(
            cache->last_number,
            state == SCHEMA_CURRENT ? execute(reader, "SELECT max(number) FROM results", "") : 0);
        if (database_verdict(reader, &ignored) && state != SCHEMA_OLDER)
            return accept_schema(reader, state, error);
        database_close(reader);
    }
    database_open(reader, ":memory:", SQLITE_OPEN_READWRITE);
    schema_upgrade(reader);
    return database_verdict(reader, error);
}

static void detach(struct cache *cache)
{
    database_close(&cache->reader);
    database_close(&cache->writer);
}

static bool go_on_without_writing(struct cache *cache, struct error *error)
{
    detach(cache);
    cache_log(cache, "%s: cannot write the cache, so new results are not kept: %s", cache->path,
              error->message);
    return attach_read_only(cache, error);
}

bool replace_damaged_file(struct cache *cache, struct error *error)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    const int64_t stamp = now_in_microseconds();
    cache->was_replaced = true;
    if (cache->writer.connection)
        sqlite3_db_config(cache->writer.connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    detach(cache);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char from[PATH_MAX];
        char to[PATH_MAX];
        format_array(from, "%s%s", cache->path, suffixes[i]);
        format_array(to, "%s.damaged-%jd%s", cache->path, (intmax_t)stamp, suffixes[i]);
        if (rename(from, to) == 0 && i == 0)
            cache_log(cache, "%s: the cache is damaged; it is set aside as %s", cache->path, to);
    }
    cache->is_writable = attach_writable(cache, error);
    remember_files(cache);
    return cache->is_writable || go_on_without_writing(cache, error);
}

static bool attach_file(struct cache *cache, struct error *error)
{
    cache->is_writable = attach_writable(cache, error);
    if (cache->writer.is_damaged)
        return replace_damaged_file(cache, error);
    return cache->is_writable ||
           (error->kind != ERROR_DENIED && go_on_without_writing(cache, error));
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
    return format_array(cache->path, "%s", path) ||
           fail(error, ERROR_LIMIT, "the path is too long");
}

static void settle_limit(struct cache *cache)
{
    CLEANUP(buffer_deinit) struct buffer note = {0};
    uint64_t *limit = &cache->settings.size_limit;
    cache_load_note(cache, LIMIT_NOTE, &note);
    struct cursor saved = cursor_at(buffer_span(&note), 0, false);
    const uint64_t last = cursor_u64(&saved);
    *limit = *limit ?: last ?: cache->settings.default_limit;
    note.size = 0;
    buffer_uint(&note, sizeof *limit, *limit);
    if (*limit != last)
        cache_save_note(cache, LIMIT_NOTE, buffer_span(&note));
}

struct cache *cache_open(const struct cache_settings *settings, struct error *error)
{
    struct cache *cache = malloc(sizeof *cache);
    if (!cache) {
        fail_memory(error);
        return NULL;
    }
    *cache = (struct cache){.settings = *settings,
                            .lock_file = -1,
                            .publish_lock = PTHREAD_MUTEX_INITIALIZER,
                            .write_lock = PTHREAD_MUTEX_INITIALIZER,
                            .read_lock = PTHREAD_MUTEX_INITIALIZER,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_work = PTHREAD_COND_INITIALIZER,
                            .did_work = PTHREAD_COND_INITIALIZER,
                            .recent = TAILQ_HEAD_INITIALIZER(cache->recent)};
    if (choose_path(cache, error) && take_ownership(cache, error) && attach_file(cache, error)) {
        settle_limit(cache);
        remember_files(cache);
        cache->has_thread = pthread_create(&cache->thread, NULL, run_writer, cache) == 0;
        if (cache->has_thread)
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
    pthread_mutex_lock(&cache->lock);
    cache->is_stopping = true;
    pthread_cond_signal(&cache->has_work);
    pthread_mutex_unlock(&cache->lock);
    if (cache->has_thread)
        pthread_join(cache->thread, NULL);
    while (!TAILQ_EMPTY(&cache->recent))
        drop_recent(TAILQ_FIRST(&cache->recent));
    detach(cache);
    close_descriptor(&cache->lock_file);
    table_deinit(&cache->touches);
    vector_deinit(&cache->doomed);
    free(cache);
}
