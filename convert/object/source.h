/* The bytes of an input: in memory, or behind a descriptor. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

/*
 * Headers can be read from either kind. Contents need memory. The daemon never maps a file,
 * because truncating a mapped file raises SIGBUS.
 */
struct source {
    const uint8_t *memory; /* NULL to read from the descriptor */
    int descriptor;
    bool is_mapping; /* pages of `memory` can be dropped and will come back */
    uint64_t origin; /* where the bytes start in the descriptor's file */
    uint64_t size;
};

static inline struct source source_of_memory(struct span span)
{
    return (struct source){.memory = span.data ? span.data : (const uint8_t *)"",
                           .size = span.size};
}

static inline struct source source_of_descriptor(int descriptor, uint64_t size)
{
    return (struct source){.descriptor = descriptor, .size = size};
}

/* Maps a regular file. The descriptor may be closed afterwards. */
bool source_map(struct source *source, int descriptor, struct error *error);

/* For what source_map returned; does nothing for other sources. */
void source_unmap(struct source *source);

/* The part must lie inside the source. */
struct source source_part(const struct source *source, uint64_t offset, uint64_t size);

/*
 * Makes `size` bytes at `offset` readable, copying them to `storage` only if they are not in
 * memory. `what` names them in the error. At most 64 MiB are copied.
 */
bool source_view(const struct source *source, uint64_t offset, uint64_t size, const char *what,
                 struct buffer *storage, struct span *out, struct error *error);
