/*
 * Results in memory. One is *held* while it has a reference. A stored one then stays for a while as
 * *idle*, to be found again with no SQL. The memory_ functions need the cache's `lock`.
 */
#pragma once

#include "cache/state.h"

/* Copies the facts and takes the descriptor, which is -1 for a stored result. It has a reference.
 */
struct result *result_create(struct cache *cache, const struct result_facts *facts, int descriptor);

/* Needs the result's descriptor_lock, if any other thread may hold the result. */
void result_close_descriptor(struct result *result);

/* Lets a new result be found. */
void memory_add(struct result *result, int64_t number);

struct result *memory_retain(struct result *result);
void memory_release(struct result *result);

/* These give no reference. Only the first finds a removed result. */
struct result *memory_find_number(struct cache *cache, int64_t number);
struct result *memory_find_id(struct cache *cache, const char *build_id, const char *options);

/* The first result of an input, and each next one, in no order. */
struct result *memory_first_of_input(struct cache *cache, const char *identity,
                                     const char *variant);
struct result *memory_next_of_input(const struct result *result);

bool memory_is_held(struct cache *cache, int64_t number);

/* Appends a new reference to each stored result that is held. */
void memory_list_held(struct cache *cache, result_list *results);

/* Makes the result's ID lead to it, or no longer. */
void memory_publish(struct result *result);
void memory_unpublish(struct result *result);

/* The result must be held for as long as its bytes are in the old files. */
void memory_enter_old_file(struct result *result, int64_t number);
void memory_leave_old_file(struct result *result);

/* Appends a new reference to each result that can be found, though it has no row. */
void memory_list_unstored(struct cache *cache, result_list *results);

/* The result is no longer found. An idle one is freed. */
void memory_mark_removed(struct result *result);

/* The same for a result that need not be in memory, and has the writer remove it. False if known.
 */
bool memory_discard(struct cache *cache, int64_t number);
bool memory_is_discarded(const struct cache *cache, int64_t number);

/* The same, for a caller who does not have `lock`. */
bool is_discarded(struct cache *cache, int64_t number);

/* Frees an idle result, or all of them. */
void memory_forget(struct result *result);
void memory_forget_idle(struct cache *cache);
