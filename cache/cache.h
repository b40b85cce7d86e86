/*
 * Results in one SQLite file. A new result is served from its descriptor at once, and stored in
 * the background. Any thread may call anything here.
 */
#pragma once

#include "cache/inheritance.h"
#include "convert/base/buffer.h"
#include "convert/base/error.h"
#include "convert/base/vector.h"

#include <sys/types.h>

/* What a result is. The cache compares these and attaches no meaning to them. */
struct result_facts {
    const char *identity; /* of the main input; empty if it cannot be made again */
    const char *variant;  /* all else that decides the bytes, but for the other inputs */
    struct span trace;    /* how the other inputs were found */
    const char *options;  /* an ID has a result for each value of this */
    const char *build_id; /* in lowercase hex; may be empty */
    const char *source;
    const char *report;
    uint32_t maker; /* a result replaces the same user's earlier one from the same main input */
    uint32_t revision;
    uint32_t quality;
    uint64_t size;
    uint64_t digest; /* of the bytes */
    int64_t created; /* in seconds since 1970 */
};

static inline bool is_upload(const struct result_facts *facts)
{
    return facts->identity[0] == '\0';
}

/* Counted references. A result that is held stays readable, whatever is evicted or removed. */
struct result;
struct cache;

struct cache_settings {
    const char *path;
    uint64_t size_limit; /* 0, or too small: the one last given, else `default_limit` */
    uint64_t default_limit;
    const char *owner;     /* named to whoever finds the cache in use */
    uint64_t memory_limit; /* on results that wait to be stored, and again on those that cannot be;
                              0 for none but the usual */
    void (*log)(const char *message);
    bool is_named; /* the user chose the file, so a guest logs why it keeps nothing */
    struct inheritance *inheritance; /* may be NULL; else it must outlive the cache */
};

/*
 * Fails with ERROR_BUSY while another process owns the file. A file that cannot be written is used
 * for what it holds until it can be. One that is damaged or deleted, now or later, is *rescued*:
 * its results are served from it until the writer has carried them into a new one.
 */
struct cache *cache_open(const struct cache_settings *settings, struct error *error);

/*
 * A *guest* uses the file beside its owner, if it has one, and beside other guests, and waits for
 * none of them. It leaves new results in an inbox, publishes no ID and saves no note. With no
 * `path` it keeps nothing. It is for one thread, and NULL only if memory runs out.
 */
struct cache *cache_open_as_guest(const struct cache_settings *settings);

/*
 * cache_open sets a damaged file aside, which must not befall a file that was named by a slip.
 * This fails for a file that is no database and was never a cache. Call it before cache_open.
 */
bool cache_check_path(const char *path, struct error *error);

/* Fails as cache_open would for a file that is not ours to use, though another process owns it. */
bool cache_check_format(const char *path, struct error *error);

/*
 * Whether this is the database, its log, the log's index or the lock file. The process must not
 * open these: closing any descriptor of a file drops all of SQLite's locks on it. It is cheap.
 */
bool cache_owns_file(struct cache *cache, dev_t device, ino_t inode);

/* Whether another process has made a cache at the path, since this one's was deleted. */
bool cache_is_owned_elsewhere(const struct cache *cache);

/* Every result must have been released. What is still to be stored is dropped: flush first. */
void cache_close(struct cache *cache);

/*
 * Waits until every result is stored or given up, and a rescue has ended or is stuck; or until
 * clock_seconds() reaches `deadline`.
 */
void cache_flush(struct cache *cache, double deadline);

/*
 * For an end that has no successor. Waits until nothing that cannot be made again is only in a
 * deleted file, and calls `beat`, if given, about every second meanwhile. If that rescue is stuck,
 * the file is saved under a name for the next process. If that fails, it logs each loss and is
 * false.
 */
bool cache_secure(struct cache *cache, void (*beat)(void *context), void *context);

typedef VECTOR(struct result *) result_list;

void result_list_deinit(result_list *results);

/* Appends the results made from this main input, newest first. */
void cache_find(struct cache *cache, const char *identity, const char *variant,
                result_list *results);

/* These give a new reference, or NULL. A result that was used lately is found with no SQL. */
struct result *cache_find_id(struct cache *cache, const char *build_id, const char *options);
struct result *cache_find_number(struct cache *cache, int64_t number);

/* Takes the descriptor, which holds the bytes, even if it fails. */
struct result *cache_put(struct cache *cache, const struct result_facts *facts, int descriptor);

/* The same, for bytes that are only to be read and never kept. Give no identity. */
struct result *cache_wrap(struct cache *cache, const struct result_facts *facts, int descriptor);

/*
 * In one step, makes the candidate the result of its ID and options unless rank.h says otherwise.
 * Gives a new reference to the result that the ID has afterwards.
 *
 * If the candidate is an upload, the winner is never evicted; `pin` pins it. Both pass to the ID's
 * later results. A stored result is removed only in the commit that stores its successor.
 */
struct result *cache_publish_if_better(struct result *candidate, bool pin);

bool cache_is_pinned(struct result *result);

/* The fleet's store has this result, so it may be evicted unless it is pinned. */
void cache_note_shared(struct result *result);

/*
 * Drops a result, so that one which does not outrank it can take its ID. False for one that is
 * never evicted, which stays.
 */
bool cache_discard(struct result *result);

/* Stops serving an upload that could not be stored, so that its ID gives what it had before. */
void cache_withdraw(struct result *result);

/* Counts as a use, for eviction. */
void cache_touch(struct result *result);

/*
 * True once the result, or one that replaced it, is synced in the file that is at the cache's path
 * now, with its ID and pin. Otherwise it says why.
 */
bool cache_await(struct result *result, struct error *error);

const struct result_facts *result_facts(const struct result *result);

/* No other result has had this number since the cache was opened. */
int64_t result_number(const struct result *result);
struct result *result_retain(struct result *result);

/* Sets the pointer, which may be NULL, to NULL. */
void result_release(struct result **result);

/* The bytes must lie inside the result. If they are damaged it fails, and the result is dropped. */
bool result_read(struct result *result, void *data, size_t size, uint64_t offset,
                 struct error *error);

/* For a result from cache_wrap. The descriptor stays the result's. */
int result_descriptor(const struct result *result);

/* Appends the options for which the ID has a stored result. */
void cache_list_options(struct cache *cache, const char *build_id, string_list *options);

/* Appends the published IDs that have a result for these options. */
void cache_list_ids(struct cache *cache, const char *options, string_list *ids);

/*
 * Small things that others keep from one run to the next. Losing one must be harmless. A note that
 * has a build ID for its name, alone or with SECOND_NOTE after it, goes with the last result of
 * that ID. Saving waits for the writer.
 */
#define SECOND_NOTE "/2"

void cache_save_note(struct cache *cache, const char *name, struct span data);
void cache_load_note(struct cache *cache, const char *name, struct buffer *out);

/* Whether the result with this identity could be made again from `source`. */
typedef bool cache_source_check(void *context, const char *identity, const char *source);

/*
 * Marks the results whose source is gone, which decides what is evicted first and what is spared.
 * `has_source` is called with no lock or transaction held, so it may hang or call the cache.
 */
void cache_survey(struct cache *cache, cache_source_check *has_source, void *context);

/* Whether storing this much more would probably evict, and a survey is due. It runs no SQL. */
bool cache_wants_survey(struct cache *cache, uint64_t incoming_bytes);

/* For the owner: whether guests may have left something, and storing that. */
bool cache_has_inbox(const struct cache *cache);
void cache_take_inbox(struct cache *cache, cache_source_check *has_source, void *context);

/*
 * For a guest that may be idle for long: lets go of the file. If it has left results and the cache
 * has no owner, it stores the inbox itself, at its last rest or once that is half full.
 */
void cache_rest(struct cache *guest, bool is_last, cache_source_check *has_source, void *context);

struct cache_stats {
    uint64_t results, ids, pinned;
    uint64_t result_bytes, file_bytes, size_limit;
    uint64_t uploads, upload_bytes;        /* that are never evicted, the pinned ones too */
    uint64_t rescuing;                     /* results that are only in an old file so far */
    uint64_t evictions, unstored, damaged; /* since the cache was opened */
    bool is_writable;
};

struct cache_stats cache_stats(struct cache *cache);

struct cache_entry {
    struct result_facts facts; /* without its trace and report */
    int64_t used;
    bool is_published, is_pinned;
    bool is_upload; /* or it has taken the ID of one */
};

/* The functions below wait for earlier results to be stored. A visitor may not call the cache. */
typedef void cache_visitor(void *context, const struct cache_entry *entry);
bool cache_list(struct cache *cache, cache_visitor *visit, void *context, struct error *error);

struct cache_removal {
    bool is_dry_run;
    cache_visitor *visit; /* may be NULL. Of a real run's evictions it is not told. */
    void *context;
    uint64_t count; /* of the results that were removed, or would be */
};

/* Removes the results of an ID; or else those that are not pinned, at or below `path` if given. */
bool cache_remove(struct cache *cache, const char *build_id, const char *path,
                  struct cache_removal *removal, struct error *error);

/*
 * Removes the path results whose source a survey found gone, and the uploads that are not pinned,
 * not held, and last used by the second `used_until`. Then evicts down to `size`, or to the limit
 * if that is 0. A size too small for any cache is refused.
 */
bool cache_prune(struct cache *cache, uint64_t size, int64_t used_until,
                 struct cache_removal *removal, struct error *error);

/* The ID is empty if damage hides which were lost. */
typedef void cache_loss_visitor(void *context, const char *build_id, const char *source);

struct cache_check {
    cache_visitor *visit_damaged; /* they are then removed */
    cache_loss_visitor
        *visit_lost; /* what could not be made again, and was lost since the last check */
    void *context;
    uint64_t count;   /* of the results that were checked */
    uint64_t waiting; /* in a rescue that is stuck */
    bool was_set_aside;
};

/* Checks the database and every chunk. False if it could not. */
bool cache_check(struct cache *cache, struct cache_check *check, struct error *error);
