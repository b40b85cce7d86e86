/* Encodes a model. The bytes depend on what it says, never on its numbering or on threads. */
#pragma once

#include "convert/base/error.h"
#include "convert/base/pool.h"
#include "convert/gsym/model.h"

struct gsym_encoding {
    uint32_t version; /* 1 or 2 */
    bool big_endian;
};

/* A file's bytes, in pieces. All zeros is an empty one. */
struct gsym_output {
    VECTOR(struct span) pieces;
    uint64_t size;
    struct arena arena;
};

/*
 * Encodes `count` of the model's functions, from `first`, as a file that stands alone. It adds
 * directories and base names to the model's names. Call gsym_output_deinit even if it fails.
 */
bool gsym_encode(struct gsym_model *model, size_t first, size_t count,
                 struct gsym_encoding encoding, struct pool *pool, struct gsym_output *output,
                 struct error *error);
void gsym_output_deinit(struct gsym_output *output);

/* Sets errno on failure. */
bool gsym_output_write(const struct gsym_output *output, int descriptor);

/* The bytes in one block from malloc, or NULL. */
uint8_t *gsym_output_join(const struct gsym_output *output);
