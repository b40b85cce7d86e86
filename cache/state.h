/*
 * The data that the cache's files share. Locks are taken in this order: publish_lock or
 * write_lock, a connection from `readers`, then `lock`.
 */
#pragma once

#include "cache/cache.h"
#include "cache/readers.h"
#include "cache/remains.h"
#include "convert/base/table.h"

#include <math.h>
#include <stdatomic.h>
#include <sys/queue.h>

enum { BUCKET_COUNT = 4096, MICROSECONDS = 1000000 };

#define NEVER ((double)INFINITY)

struct result {
    struct cache *cache;
    int64_t number;
    struct result_facts facts;
    size_t memory_size;
    int64_t guest_row; /* for a guest, its number in the file; 0 if it has a descriptor */

    pthread_rwlock_t descriptor_lock;
    int descriptor; /* has the bytes until they are stored; then -1 */

    /* Its number in the old files while only they have its bytes; else 0. It is set under `lock`.
     */
    _Atomic int64_t old_number;

    /* The cache's `lock` guards the rest. */
    uint32_t references;
    LIST_ENTRY(result) by_number, by_input, by_id;
    TAILQ_ENTRY(result) in_idle, in_pending, in_old_files;
    bool is_stored;
    bool is_removed;       /* it is no longer found, but its holders can read it */
    bool is_replaced;      /* it was removed in favour of a successor */
    bool is_published;     /* its ID leads to it now, so it is in `by_id` */
    bool has_all_siblings; /* the stored results of its input are all in memory */
    int64_t used;          /* in microseconds; 0 if only its row knows */

    /* For a result of an old file. */
    uint32_t errands; /* each holds a reference */
    bool is_damaged;
    bool is_lost; /* that, and it cannot be made again */

    /* What the writer is asked to do. */
    bool is_pending; /* that list holds a reference */
    bool has_work;
    bool wants_id;
    enum rank rank;        /* the least that it is to have */
    uint32_t requests;     /* so that the writer notices one made while it works */
    struct error *refusal; /* why the last request failed */
    double pending_until;
};

LIST_HEAD(result_bucket, result);
TAILQ_HEAD(result_queue, result);

struct errand {
    struct old_file *file; /* NULL if only memory knows the result */
    int64_t number;        /* in that file */
    uint64_t size, digest;
    struct result *result; /* NULL once it is done */
};

struct rescue {
    /* write_lock guards these. */
    VECTOR(struct errand) errands;
    VECTOR(struct errand) spent; /* done, but their bytes still take room in the old file */
    size_t next;                 /* in this round through the errands */
    size_t carried;
    struct error obstacle; /* why an errand failed last */
    uint64_t too_large;    /* the least size for which the disk was too full in this round, or 0 */
    bool has_inherited, has_released, has_lost, has_complained;
    bool is_incomplete; /* memory ran out, so some result may have no errand */

    /* `lock` guards these. */
    bool is_at_risk; /* set by whoever waits for the writer to find that it is not */
    double due;      /* when the writer is to go on: 0 for at once, NEVER with no rescue */
};

struct guest_state {
    struct database reader;
    bool is_connected, is_foreign, has_left_files, has_complained;
};

struct cache {
    struct cache_settings settings;
    bool is_guest;
    struct guest_state guest;
    pthread_mutex_t inbox_lock; /* taken before all others */
    struct readers readers;
    pthread_t thread;
    bool has_thread;
    _Atomic uint64_t evictions, unstored, damaged;
    _Atomic uint64_t bytes_in_use; /* at the last commit */
    _Atomic uint64_t attachments;  /* how often the connections have been opened again */
    _Atomic double next_survey;
    _Atomic bool is_writable, is_owned_elsewhere;
    struct remains remains;
    struct rescue rescue;

    pthread_mutex_t publish_lock;

    /* One connection does all writes and checkpoints: SQLite before 3.51.3 needs that. */
    pthread_mutex_t write_lock;
    struct files files;
    struct database writer;
    int64_t last_known_number;  /* the stored results up to this one are known to this process */
    double next_attempt;        /* to write a file that could not be written */
    struct error obstacle;      /* why it could not */
    struct table unsaved_marks; /* from a result's number to what a survey found */
    bool awaits_open_results;   /* of the process before, which may be orphans */
    bool was_set_aside;         /* since the last check */

    pthread_mutex_t lock;
    pthread_cond_t has_work, did_work, did_remove;
    struct result_bucket by_number[BUCKET_COUNT], by_input[BUCKET_COUNT], by_id[BUCKET_COUNT];
    struct result_queue idle; /* stored and held by nobody; the least recently used is first */
    size_t idle_bytes;
    struct result_queue pending; /* not written yet, or not storable; the oldest is first */
    struct result_queue in_old_files;
    size_t queued;
    uint64_t queued_bytes;
    struct table touches;  /* from a result's number to its last use */
    number_list discarded; /* results that must not be served, and may still have a row */
    number_list spoiled;   /* those of them that are damaged */
    struct table removing; /* from a number to its enum removal, until the transaction ends */
    /* Goes up when a row that has just been read may no longer be true. */
    uint64_t generation;
    int64_t last_number;
    bool has_free_orphans, is_damaged, is_stopping;
};

static inline uint64_t memory_bound(const struct cache *cache, uint64_t usual)
{
    return MIN(cache->settings.memory_limit ?: usual, usual);
}

void cache_log(const struct cache *cache, const char *format, ...) PRINTF_LIKE(2);
int64_t now_in_microseconds(void);

/*
 * Gives back a connection from `readers`. False if a query failed; damage is reported to the
 * writer. `error` may be NULL.
 */
bool end_reading(struct cache *cache, struct database *reader, struct error *error);
