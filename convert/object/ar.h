/* Members of a static library, in BSD or GNU form, found in place. */
#pragma once

#include "convert/object/source.h"

/*
 * Finds the member of this name whose time is `modified`; a time of 0, wanted or stored, matches
 * any. `skip` such members are passed over first. The source must be in memory.
 */
bool ar_find_member(const struct source *archive, const char *name, int64_t modified, size_t skip,
                    struct source *member, struct error *error);
