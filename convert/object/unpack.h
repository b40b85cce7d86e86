/* Decompresses an xz, zstd or gzip stream, whole or in steps. */
#pragma once

#include "convert/object/kind.h"

#define MAX_UNPACKED_SIZE (8 * GIB)
#define MAX_UNPACK_RATIO 200
#define UNPACK_ALLOWANCE (64 * MIB)

/* The most that a file of this size may unpack to. */
static inline uint64_t unpack_limit(uint64_t packed_size)
{
    return MIN(MAX(packed_size * MAX_UNPACK_RATIO, UNPACK_ALLOWANCE), MAX_UNPACKED_SIZE);
}

/* A kernel's debug package comes near to MAX_UNPACKED_SIZE. */
static inline uint64_t package_limit(uint64_t packed_size)
{
    return MIN(MAX(packed_size * MAX_UNPACK_RATIO, UNPACK_ALLOWANCE), 2 * MAX_UNPACKED_SIZE);
}

static inline bool is_gzipped(struct span first_bytes)
{
    return first_bytes.size >= 2 && memcmp(first_bytes.data, "\x1f\x8b", 2) == 0;
}

/* Appends to `out`. More than `limit` bytes is ERROR_LIMIT. */
bool unpack(enum container_kind kind, struct span packed, uint64_t limit, struct buffer *out,
            struct error *error);

enum step_result { STEP_MORE, STEP_END, STEP_FAULT, STEP_NO_MEMORY, STEP_WINDOW_TOO_LARGE };

/* Sets the error for a result that is neither STEP_MORE nor STEP_END, and is false. */
bool fail_to_unpack(enum step_result result, struct error *error);

struct unpacker *unpacker_create(enum container_kind kind, struct error *error);
void unpacker_destroy(struct unpacker *unpacker);

/*
 * Takes bytes from the front of `packed`, and writes at most `size`, which becomes the number
 * written. To be unable to do either before the end is a fault.
 */
enum step_result unpacker_step(struct unpacker *unpacker, struct span *packed, void *out,
                               size_t *size);
