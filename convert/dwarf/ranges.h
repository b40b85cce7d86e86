/* The addresses that a DIE covers. */
#pragma once

#include "convert/dwarf/unit.h"

enum { MAX_RANGE_LIST_ENTRIES = 1 << 20 };

enum ranges_status { RANGES_SOUND, RANGES_MALFORMED, RANGES_NO_MEMORY };

/*
 * Appends the DIE's ranges with the given rank, leaving out empty ones and those that a linker
 * marked dead. A malformed list still gives the ranges before the fault.
 */
enum ranges_status dwarf_ranges(const struct dwarf_unit *unit, const struct die *die, uint64_t rank,
                                interval_list *out);
