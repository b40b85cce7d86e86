/* A section's usable bytes: decompressed and relocated as needed, all at once or in steps. */
#pragma once

#include "convert/object/object.h"

/* No section may inflate to more than this, nor (past 16 MiB) to this many times its size. */
#define MAX_INFLATED_SIZE (16 * GIB)
#define MAX_EXPANSION_RATIO 1024
#define EXPANSION_ALLOWANCE (16 * MIB)

/* All zeros is an empty section. */
struct section_data {
    struct span bytes;
    size_t ready; /* how many of them are there so far */

    const struct object *object;
    const struct section *section;
    uint8_t *pages; /* set if the bytes are a copy */
    bool needs_relocation;
    struct span packed; /* input not yet inflated */
    const uint8_t *packed_released;
    const uint8_t *released;
    size_t recycled_end;
    struct inflate_state *zlib;
    uint32_t checksum; /* of the ready bytes, for `zlib` */
    struct ZSTD_DCtx_s *zstd;
};

/* Learns the size and reserves addresses. Call section_data_deinit even if it fails. */
bool section_data_init(struct section_data *data, const struct object *object,
                       const struct section *section, struct error *error);
void section_data_deinit(struct section_data *data);

/* Makes at least `step` more bytes ready, or all that remain. Ready bytes never change or move. */
bool section_data_advance(struct section_data *data, size_t step, struct error *error);

/* section_data_init, then all of section_data_advance. */
bool section_data_load(struct section_data *data, const struct object *object,
                       const struct section *section, struct error *error);

/* Gives back the memory of a mapped file's bytes before `offset`. They can still be read. */
void section_data_release(struct section_data *data, size_t offset);

/* The same for all of the file around the section. What is still in use comes back by itself. */
void section_data_release_others(const struct section_data *data);

/* Lets the next step of inflation reuse the memory of bytes before `offset`, which are lost. */
void section_data_recycle(struct section_data *data, size_t offset);
