/* Finding a skeleton's other half in a .dwo file or a .dwp package. */
#pragma once

#include "convert/dwarf/unit.h"

/*
 * Narrows the sections of `file`, which are a package's, to those of the unit with this ID.
 * `index` is the package's .debug_cu_index. False if it has no such unit.
 */
bool dwarf_package_select(struct dwarf_file *file, struct span index, uint64_t dwo_id);

/* Loads the unit of `file` that has the skeleton's ID, and lends it the skeleton's sections. */
bool dwarf_split_load(struct dwarf_unit *unit, struct dwarf_file *file,
                      const struct dwarf_unit *skeleton, struct error *error);
