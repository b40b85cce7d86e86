/*
 * From an address to its frames. A function's record is walked when it is first asked for, and
 * indexed when it is asked for again. Any threads may share a finder. A lookup never waits for
 * another, and calls no allocator.
 */
#pragma once

#include "convert/gsym/walk.h"

struct gsym_finder;

/* The reader's bytes must outlive it. NULL if there is no memory. */
struct gsym_finder *gsym_finder_create(const struct gsym_reader *reader);

/* It may be NULL. */
void gsym_finder_destroy(struct gsym_finder *finder);

/* The memory that it has used so far. */
size_t gsym_finder_size(const struct gsym_finder *finder);

/* Stores up to `capacity` frames, innermost first, and sets `count` to how many there are. */
enum gsym_lookup_status gsym_lookup(struct gsym_finder *finder, struct gsym_place place,
                                    struct gsym_frame *frames, size_t capacity, size_t *count);

/* The name of the function that holds the place. NULL for a miss, and for a damaged record. */
const char *gsym_function_name(const struct gsym_finder *finder, struct gsym_place place);

/*
 * Gives the places of the first GSYM_GROUP_SIZE of `count` addresses, which is not 0, and begins to
 * fetch what their lookups will read.
 */
void gsym_look_ahead(const struct gsym_finder *finder, const uint64_t *addresses, size_t count,
                     struct gsym_place places[GSYM_GROUP_SIZE]);
