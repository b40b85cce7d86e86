/* The files that a process has mapped as data: read-only, from their start, and not loaded. */
#pragma once

#include "discovery/files/maps.h"
#include "discovery/files/view.h"

/* maps_read, with only those. The path of a deleted file is what it was. */
bool maps_read_data(struct maps *maps, pid_t thread);

/* Whether it is this file, which is open for reading, that is mapped. */
bool mapping_is_of(const struct mapping *mapping, const struct found *file);
