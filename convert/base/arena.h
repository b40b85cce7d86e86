/* Memory that is handed out in pieces and freed all at once. */
#pragma once

#include "convert/base/common.h"

#define HUGE_PAGE_SIZE (2 * MIB)

/*
 * Has malloc use huge pages and keep what is freed, because page faults are a fifth of a small
 * conversion. Call it once, before any thread starts, in a process that converts and then exits.
 */
void dedicate_heap_to_conversion(void);

/* Memory aligned to a cache line, in huge pages when it is large. NULL on failure. */
void *pages_allocate(size_t size);
void pages_free(void *pages, size_t size);

/* Like realloc, for a block whose first `used` bytes matter. A large one gets huge pages. */
void *block_grow(void *block, size_t used, size_t size);

/*
 * Gives the kernel back a mapped file's whole huge pages between two addresses, and returns where
 * that ended. They read as before. In memory from pages_allocate, they read as zeros.
 */
const uint8_t *pages_release(const uint8_t *start, const uint8_t *end);

/*
 * Moves whole huge pages within memory from pages_allocate, which spares the kernel from clearing
 * fresh ones at `to`. Afterwards `from` reads as zeros, and the bytes at `to` are unspecified.
 */
void pages_move(uint8_t *from, uint8_t *to, size_t size);

/* All zeros is an empty arena. One thread uses it at a time. */
struct arena {
    struct arena_block *blocks;
    uint8_t *next;
    size_t left;
};

/* Memory aligned to 8 bytes. NULL on failure. */
void *arena_allocate(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *data, size_t size);

/* Moves everything that `other` holds into `arena`. */
void arena_adopt(struct arena *arena, struct arena *other);
void arena_deinit(struct arena *arena);
