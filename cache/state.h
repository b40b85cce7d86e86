/* What the cache's files share. Locks are taken in the order write_lock, read_lock, lock. */
#pragma once

#include "cache/cache.h"
#include "cache/schema.h"
#include "convert/base/table.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum { HELD_BUCKETS = 1024, MICROSECONDS = 1000000 };

struct result {
    struct cache *cache;
    int64_t number;
    struct result_facts facts;

    pthread_rwlock_t spool_lock;
    int spool; /* the bytes, until they are stored; then -1 */

    /* The cache's `lock` guards the rest. */
    uint32_t references;
    LIST_ENTRY(result) in_bucket;
    TAILQ_ENTRY(result) in_recent;
    bool is_recent;    /* that list holds a reference */
    bool has_work;     /* for the writer */
    uint32_t requests; /* for work, so that the writer notices one made while it works */
    bool is_stored, is_removed;
    bool wants_name, wants_pin;
    double recent_until;
    struct error *refusal; /* why it is not stored */
};

struct cache {
    struct cache_settings settings;
    char path[PATH_MAX];
    int lock_file;
    pthread_t thread;
    bool has_thread;
    _Atomic uint64_t evictions, unstored, damaged;

    /* One connection does all writes and checkpoints: SQLite before 3.51.3 needs that. */
    pthread_mutex_t write_lock;
    struct database writer;
    _Atomic double next_survey;
    _Atomic uint64_t bytes_in_use;
    bool was_replaced; /* for damage, since the last check */

    pthread_mutex_t publish_lock; /* taken before any other */

    pthread_mutex_t read_lock;
    struct database reader;
    bool is_writable;

    pthread_mutex_t lock;
    pthread_cond_t has_work, did_work;
    LIST_HEAD(, result) held[HELD_BUCKETS];
    TAILQ_HEAD(result_queue, result) recent; /* oldest first: not written yet, or not storable */
    size_t queued;
    uint64_t queued_bytes;
    struct table touches; /* from a result's number to its last use */
    number_list doomed;   /* results that were found damaged, or whose chunks can now go */
    struct table leaving; /* results whose removal is not committed yet */
    struct {
        dev_t device;
        ino_t inode;
    } files[4];
    int64_t last_number;
    bool is_damaged, is_stopping;
};

void cache_log(const struct cache *cache, const char *format, ...) PRINTF_LIKE(2);
int64_t now_in_microseconds(void);

/* The columns that facts_of_row reads, followed by the result's number. */
#define FACT_COLUMNS                                                                               \
    "identity, variant, r.options, r.build_id, source, maker, revision, quality, r.size, digest, " \
    "created, number"
enum { NUMBER_COLUMN = 11 };
struct result_facts facts_of_row(sqlite3_stmt *row);

/* These need `lock`. */
struct result *find_held(struct cache *cache, int64_t number);
void drop_recent(struct result *result);

/* Releases read_lock. False if a query failed, and then damage is reported to the writer. */
bool end_reading(struct cache *cache, struct error *error);

/* Reads from `database`, whose lock the caller holds. */
bool read_chunks(struct database *database, int64_t number, const struct result_facts *facts,
                 uint8_t *data, size_t size, uint64_t offset);

/* The functions below need write_lock, and leave failures in the writer's connection. */
void write_chunks(const struct result *result);
void delete_chunks(struct cache *cache, int64_t number);

/* Inside a transaction. The chunks of a result that is held stay until it is released. */
void remove_result(struct cache *cache, int64_t number);
/* Ends a transaction that may have removed results. */
void end_removals(struct cache *cache);
void save_touches(struct cache *cache);

/* Finds out which results have lost their sources. */
void survey_sources(struct cache *cache);

/* Evicts until `needed` more bytes fit in `limit`. False if they cannot. */
bool make_room(struct cache *cache, uint64_t needed, uint64_t limit);

/* Gives free pages back to the filesystem, and empties the log. */
void shrink_file(struct cache *cache);

/* Needs all three locks, unless no other thread exists yet. */
bool replace_damaged_file(struct cache *cache, struct error *error);

void *run_writer(void *context);
