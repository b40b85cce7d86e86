/* The libraries that Android's loader maps straight from an APK, where they are stored whole. */
#pragma once

#include "fs/symbolize/module.h"

/* Those that were listed lately. All zeros is an empty one. */
struct archives {
    VECTOR(struct archive) listed;
};

void archives_deinit(struct archives *archives);

/* Whether the file, which is open for reading, is a zip. */
bool is_zip(const struct found *file);

/* Whether a mapping of this name is of an archive. `path` leads to its file, if anything does. */
bool is_mapped_archive(const char *name, const char *path);

struct archive_member {
    struct slice_selector slice;
    uint64_t offset, size;
};

/* The library that holds an offset in the archive. Fails with ERROR_NOT_FOUND if none does. */
bool archives_find(struct archives *archives, struct guest *guest, const char *path,
                   uint64_t offset, struct archive_member *member, struct error *error);
