/* Memory that is handed out in pieces and freed all at once. */
#pragma once

#include "convert/base/common.h"

#define HUGE_PAGE_SIZE (2 * MIB)

/* Zeroed memory straight from the kernel, in huge pages when it is large. NULL on failure. */
void *pages_allocate(size_t size);
void pages_free(void *pages, size_t size);

/*
 * Gives the kernel back the whole huge pages between two addresses, and returns where that ended.
 * Pages from pages_allocate read as zeros afterwards; mapped files read as before.
 */
const uint8_t *pages_release(const uint8_t *start, const uint8_t *end);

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
