/* The bytes of an input: in memory, or behind a descriptor. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

enum { SOURCE_END_SIZE = 8192 };

/* Copies of the two ends of a file, where nearly all headers are. Each is read on first need. */
struct source_ends {
    uint64_t file_size;
    bool is_read[2];
    uint8_t bytes[2][SOURCE_END_SIZE];
};

/*
 * Headers can be read from either kind. Contents need memory. Reading a mapped file that has been
 * truncated raises SIGBUS, so the daemon reads other people's files by descriptor. It maps only a
 * worker's finished output, and one page, which it never reads, of a file that a caller has mapped.
 */
struct source {
    const uint8_t *memory;    /* NULL to read from the descriptor */
    struct source_ends *ends; /* may be NULL */
    int descriptor;
    bool is_mapping; /* pages of `memory` can be dropped and will come back */
    uint64_t origin; /* where the bytes start in the whole source that this is a part of */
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

/* The same in fewer reads, for one thread. `ends` must outlive the source and its parts. */
struct source source_with_ends(int descriptor, uint64_t size, struct source_ends *ends);

/* Maps a regular file. The descriptor may be closed afterwards. */
bool source_map(struct source *source, int descriptor, struct error *error);

/* Unmaps a whole source from source_map, never a part of one. Any other is only cleared. */
void source_unmap(struct source *source);

/* The part must lie inside the source. */
struct source source_part(const struct source *source, uint64_t offset, uint64_t size);

/*
 * Makes `size` bytes at `offset` readable. If they are not in memory yet, they replace what
 * `storage` held, and more than 64 MiB is then ERROR_LIMIT. `what` names them in the error.
 */
bool source_view(const struct source *source, uint64_t offset, uint64_t size, const char *what,
                 struct buffer *storage, struct span *out, struct error *error);
