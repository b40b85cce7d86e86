#include "fs/mount/names/readers.h"

#include "convert/base/system.h"
#include "discovery/files/proc.h"

#include <xxhash.h>

enum {
    MAX_READERS = 4096,
    MAX_NAMES = 1 << 17,
    MAX_NAMES_EACH = 1 << 14,
    CHECKS_AT_ONCE = 256,
    CHECKS_WHEN_FULL = 8
};

/* In seconds. No process ends and has its number given to another in this time. */
#define SAME_PROCESS_SECONDS 0.05

/* The hashes of names and of links have different seeds. */
enum name_use { USE_OPENED, USE_LINKED };

struct reader {
    TAILQ_ENTRY(reader) link;
    pid_t process;
    uint64_t birth; /* which tells it from a later process with its number */
    double seen_at;
    bool has_overflowed;
    struct table names;
};

void readers_init(struct readers *readers)
{
    *readers = (struct readers){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .all = TAILQ_HEAD_INITIALIZER(readers->all)};
}

static void destroy(struct readers *readers, struct reader *reader)
{
    readers->count--;
    readers->names -= reader->names.count;
    table_deinit(&reader->names);
    free(reader);
}

void readers_deinit(struct readers *readers)
{
    for (struct reader *reader = TAILQ_FIRST(&readers->all), *next; reader; reader = next) {
        next = TAILQ_NEXT(reader, link);
        destroy(readers, reader);
    }
}

static void check_oldest(struct readers *readers, size_t most)
{
    struct reader *reader = TAILQ_FIRST(&readers->all);
    for (size_t left = MIN(readers->count, most); left && reader; left--) {
        struct reader *next = TAILQ_NEXT(reader, link);
        TAILQ_REMOVE(&readers->all, reader, link);
        if (birth_of(reader->process) == reader->birth)
            TAILQ_INSERT_TAIL(&readers->all, reader, link);
        else
            destroy(readers, reader);
        reader = next;
    }
}

void readers_expire(struct readers *readers)
{
    pthread_mutex_lock(&readers->lock);
    check_oldest(readers, CHECKS_AT_ONCE);
    pthread_mutex_unlock(&readers->lock);
}

static struct reader *find(const struct readers *readers, pid_t process)
{
    struct reader *reader = TAILQ_FIRST(&readers->all);
    while (reader && reader->process != process)
        reader = TAILQ_NEXT(reader, link);
    return reader;
}

static struct reader *create(struct readers *readers, pid_t process, uint64_t birth)
{
    if (readers->count == MAX_READERS)
        check_oldest(readers, CHECKS_WHEN_FULL);
    struct reader *reader = birth && readers->count < MAX_READERS ? malloc(sizeof *reader) : NULL;
    if (reader) {
        *reader = (struct reader){.process = process, .birth = birth};
        TAILQ_INSERT_TAIL(&readers->all, reader, link);
        readers->count++;
    }
    return reader;
}

/* Takes the lock, whatever it returns. */
static struct reader *lock_reader(struct readers *readers, pid_t process)
{
    const double now = clock_seconds();
    pthread_mutex_lock(&readers->lock);
    struct reader *reader = find(readers, process);
    if (reader && now < reader->seen_at + SAME_PROCESS_SECONDS)
        return reader;
    pthread_mutex_unlock(&readers->lock);
    const uint64_t birth = birth_of(process);
    pthread_mutex_lock(&readers->lock);
    reader = find(readers, process);
    if (reader && reader->birth != birth) {
        TAILQ_REMOVE(&readers->all, reader, link);
        destroy(readers, reader);
        reader = NULL;
    }
    reader = reader ?: create(readers, process, birth);
    if (reader)
        reader->seen_at = now;
    return reader;
}

static uint64_t key_of(const char *name, enum name_use use)
{
    return XXH3_64bits_withSeed(name, strlen(name), use);
}

static void add_name(struct readers *readers, struct reader *reader, const char *name,
                     enum name_use use)
{
    const size_t count = reader->names.count;
    if (name[0] && (readers->names >= MAX_NAMES || count >= MAX_NAMES_EACH ||
                    !table_set(&reader->names, key_of(name, use), 1)))
        reader->has_overflowed = true;
    readers->names += reader->names.count - count;
}

void readers_add(struct readers *readers, pid_t process, const char *path, const char *id)
{
    struct reader *reader = lock_reader(readers, process);
    if (reader) {
        add_name(readers, reader, path, USE_OPENED);
        add_name(readers, reader, id, USE_OPENED);
    }
    pthread_mutex_unlock(&readers->lock);
}

bool readers_have(struct readers *readers, pid_t process, const char *name)
{
    const struct reader *reader = lock_reader(readers, process);
    const bool has =
        !reader || reader->has_overflowed || table_get(&reader->names, key_of(name, USE_OPENED));
    pthread_mutex_unlock(&readers->lock);
    return has;
}

void readers_add_link(struct readers *readers, pid_t process, const char *path)
{
    struct reader *reader = lock_reader(readers, process);
    if (reader)
        add_name(readers, reader, path, USE_LINKED);
    pthread_mutex_unlock(&readers->lock);
}

bool readers_have_link(struct readers *readers, pid_t process, const char *path)
{
    const struct reader *reader = lock_reader(readers, process);
    const bool has = reader && table_get(&reader->names, key_of(path, USE_LINKED));
    pthread_mutex_unlock(&readers->lock);
    return has;
}
