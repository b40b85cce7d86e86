/*
 * What leaves the cache, and in what order. All of this needs write_lock, and leaves failures in
 * the writer's connection.
 */
#pragma once

#include "cache/state.h"

/* What a survey has found. */
enum mark { MARK_HAS_SOURCE = 1, MARK_SOURCE_GONE };

/* The size of the results that are never evicted. It needs no lock. */
uint64_t entrusted_bytes(struct database *database);

/* Evictions that are not committed yet. All zeros is none. */
struct evicted {
    number_list numbers;
    string_list losses; /* a line for the log about each that cannot be made again */
};

void evicted_deinit(struct evicted *evicted);

/* Counts and logs them, once they are committed. */
void evicted_report(struct cache *cache, const struct evicted *evicted);

/* Outside a transaction, saves what decides the order: last uses, and a survey's marks. */
void eviction_prepare(struct cache *cache);

/* Inside a transaction, evicts until `needed` more bytes fit. If it is false, roll back. */
bool evict_for(struct cache *cache, uint64_t needed, bool is_upload, struct evicted *evicted);

/* Outside a transaction, evicts down to `limit`, or as near as it may. */
void evict_down_to(struct cache *cache, uint64_t limit);

/* Appends what evict_down_to would evict, if the results in `numbers` were removed first. */
void foresee_evictions(struct cache *cache, uint64_t limit, number_list *numbers);
