#include "cache/readers.h"

#include "cache/schema.h"
#include "convert/base/buffer.h"
#include "convert/base/text.h"

#include <unistd.h>

/* In KiB. It holds the inner pages of a large cache's trees. */
#define READER_PRAGMAS "PRAGMA cache_size = -1024"

/* The first free one, since its pages are the likeliest to be in memory. */
static size_t first_free(const struct readers *readers)
{
    size_t index = 0;
    while (index < READER_COUNT && readers->is_taken[index])
        index++;
    return index;
}

struct database *readers_take(struct readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    while (readers->is_paused || first_free(readers) == READER_COUNT)
        pthread_cond_wait(&readers->changed, &readers->lock);
    const size_t index = first_free(readers);
    readers->is_taken[index] = true;
    pthread_mutex_unlock(&readers->lock);
    return &readers->connections[index];
}

void readers_give_back(struct readers *readers, const struct database *connection)
{
    pthread_mutex_lock(&readers->lock);
    readers->is_taken[connection - readers->connections] = false;
    pthread_cond_broadcast(&readers->changed);
    pthread_mutex_unlock(&readers->lock);
}

void readers_pause(struct readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    readers->is_paused = true;
    for (size_t i = 0; i < READER_COUNT; i++)
        while (readers->is_taken[i])
            pthread_cond_wait(&readers->changed, &readers->lock);
    pthread_mutex_unlock(&readers->lock);
}

void readers_resume(struct readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    readers->is_paused = false;
    pthread_cond_broadcast(&readers->changed);
    pthread_mutex_unlock(&readers->lock);
}

bool readers_open(struct readers *readers, const char *path, struct error *error)
{
    for (size_t i = 0; i < READER_COUNT; i++) {
        struct database *reader = &readers->connections[i];
        database_open(reader, path, SQLITE_OPEN_READONLY);
        /* The first read opens the log. */
        database_script(reader, READER_PRAGMAS "; PRAGMA user_version");
        if (!database_verdict(reader, error))
            return false;
    }
    return true;
}

/* A log's index needs a writable folder unless it is in memory, which takes an exclusive lock. */
static enum schema_state open_without_writing(struct database *reader, const char *path,
                                              bool *is_damaged)
{
    static const char *const modes[] = {"vfs=unix-none", "immutable=1"};
    for (size_t i = 0; path && i < COUNT_OF(modes); i++) {
        CLEANUP(buffer_deinit) struct buffer uri = {0};
        buffer_printf(&uri, "file:");
        for (const char *letter = path; *letter; letter++)
            buffer_printf(&uri, "%%%02x", (unsigned char)*letter);
        buffer_printf(&uri, "?%s", modes[i]);
        database_open(reader, buffer_string(&uri), SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
        database_script(reader, "PRAGMA locking_mode = EXCLUSIVE; " READER_PRAGMAS);
        const enum schema_state state = schema_inspect(reader);
        if (state == SCHEMA_OLDER)
            schema_adapt(reader);
        *is_damaged |= reader->is_damaged;
        if (database_forgive(reader) && state != SCHEMA_EMPTY)
            return state;
        database_abandon(reader);
    }
    database_open(reader, ":memory:", SQLITE_OPEN_READWRITE);
    schema_upgrade(reader);
    return SCHEMA_EMPTY;
}

bool reader_open_beside_owner(struct database *reader, const char *path)
{
    bool is_damaged = false;
    struct error ignored;
    database_open(reader, path, SQLITE_OPEN_READONLY);
    enum schema_state state = schema_inspect(reader);
    if (state == SCHEMA_OLDER)
        schema_adapt(reader);
    const int code = reader->code & UINT8_MAX;
    /* With no folder to write in there is no owner either, and checksums show any torn read. */
    if (code == SQLITE_CANTOPEN || code == SQLITE_READONLY) {
        database_abandon(reader);
        state = open_without_writing(reader, path, &is_damaged);
    }
    /* One that has been a cache is damaged, and its next owner rescues it. */
    char lock[PATH_MAX];
    const bool is_ours = code == SQLITE_NOTADB
                             ? format_array(lock, "%s.lock", path) && access(lock, F_OK) == 0
                             : schema_accept(state, &ignored);
    if (!is_ours)
        database_abandon(reader);
    return is_ours;
}

bool readers_open_alone(struct readers *readers, const char *path, bool *is_damaged,
                        struct error *error)
{
    for (size_t i = 0; i < READER_COUNT; i++) {
        struct database *reader = &readers->connections[i];
        const enum schema_state state = open_without_writing(reader, path, is_damaged);
        if (!database_verdict(reader, error) || !schema_accept(state, error)) {
            readers_close(readers);
            return false;
        }
    }
    return true;
}

void readers_close(struct readers *readers)
{
    for (size_t i = 0; i < READER_COUNT; i++)
        database_abandon(&readers->connections[i]);
}
