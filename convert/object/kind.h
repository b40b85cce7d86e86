/* Tells what a file is from its first bytes or its name. */
#pragma once

#include "convert/object/source.h"

enum container_kind {
    CONTAINER_ELF,
    CONTAINER_MACHO,
    CONTAINER_UNIVERSAL,
    CONTAINER_XZ,
    CONTAINER_ZSTD,
    CONTAINER_GZIP,
    CONTAINER_ZIP
};

/* Whether its contents are unknown until it has been decompressed, which the daemon never does. */
static inline bool container_is_packed(enum container_kind kind)
{
    return kind >= CONTAINER_XZ;
}

/* Goes by the first bytes. Anything else is ERROR_NOT_FOUND. */
bool container_identify(const struct source *source, enum container_kind *kind,
                        struct error *error);

/* Whether a name is one that macOS or its archivers leave beside real files. */
bool is_litter(const char *name);
