/* Members of a static library, in BSD or GNU form, found in place. */
#pragma once

#include "convert/base/vector.h"
#include "convert/object/source.h"

/* Offsets are in the archive, so they outlast one mapping of it. */
struct ar_member {
    uint64_t name_offset;
    uint64_t name_size;
    uint64_t offset;
    uint64_t size;
    int64_t modified;
};

/* An archive's members, by name and then by place. */
typedef VECTOR(struct ar_member) ar_index;

/* Fills an empty index. The source must be in memory. */
bool ar_read_index(const struct source *archive, ar_index *index, struct error *error);

/*
 * Finds the member of this name whose time is `modified`; a time of 0, wanted or stored, matches
 * any. `skip` such members are passed over first. `index` is that of an archive of this size.
 */
bool ar_find_member(const struct source *archive, const ar_index *index, const char *name,
                    int64_t modified, size_t skip, struct source *member, struct error *error);
