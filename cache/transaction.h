/*
 * Changing the database so that memory follows it, also on a full disk. All of this needs
 * write_lock, and leaves failures in the writer's connection.
 */
#pragma once

#include "cache/state.h"

void transaction_begin(struct cache *cache);

/* Commits, or rolls back if anything has failed. Removals take effect in memory only on a commit.
 */
bool transaction_end(struct cache *cache);

/* Rolls back, and keeps any failure that there was. */
void transaction_undo(struct cache *cache);

enum removal { REMOVAL_PLAIN = 1, REMOVAL_REPLACED };

/* Deletes a result's rows, which leaves its chunks as an orphan. */
void transaction_remove(struct cache *cache, int64_t number, enum removal removal);

/* Does up to `amount` units of some work, of which `done` are committed. True if more remain. */
typedef bool work_step(struct cache *cache, const void *context, size_t done, size_t amount);

/*
 * Runs each step in a transaction of its own. It is for work that frees space: when the disk is
 * full, it draws on the reserve and takes smaller steps.
 */
void write_in_steps(struct cache *cache, work_step *step, const void *context);

/* The same, for work that has a part for each index below `count`. */
typedef void work_part(struct cache *cache, const void *context, size_t index);
void write_each(struct cache *cache, size_t count, work_part *write, const void *context);

/* Removes the results, in steps. */
void remove_results(struct cache *cache, const number_list *numbers);

/* Gives free pages back to the filesystem, and empties the log. */
void shrink_file(struct cache *cache);

/* Moves every commit into the database file and syncs it. A reader in the way is SQLITE_BUSY. */
void sync_file(struct cache *cache);

/* As shrink_file, after a commit that met a full disk. Its own failures are forgiven. */
void shrink_after_failure(struct cache *cache);

uint64_t file_bytes(struct database *database);
uint64_t bytes_in_use(struct database *database);
