/*
 * For very many lookups in one file: a function's record is unpacked into arrays on first use. The
 * answers are gsym_lookup's. Any threads may share one.
 */
#pragma once

#include "convert/gsym/reader.h"

struct gsym_unpacked;

/* The reader must outlive it. NULL if it has no memory, or the file is of no use for it. */
struct gsym_unpacked *gsym_unpacked_create(const struct gsym_reader *reader);
void gsym_unpacked_destroy(struct gsym_unpacked *unpacked);

/* The memory that it holds so far. */
size_t gsym_unpacked_size(const struct gsym_unpacked *unpacked);

/*
 * As gsym_lookup, and gives the function's start. False if gsym_lookup has to be asked: the record
 * is unusual, or there are more frames than `capacity`. A miss has no frames.
 */
bool gsym_unpacked_lookup(struct gsym_unpacked *unpacked, uint64_t address,
                          struct gsym_frame *frames, size_t capacity, size_t *count,
                          uint64_t *start);

/* Lookups wait mostly for memory, and this lets the waits for the next few overlap. */
enum { GSYM_PREFETCH_COUNT = 16 };
void gsym_unpacked_prefetch(const struct gsym_unpacked *unpacked, const uint64_t *addresses,
                            size_t count);
