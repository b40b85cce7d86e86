/* Finding a skeleton's other half in a .dwo file or a .dwp package. */
#pragma once

#include "convert/dwarf/unit.h"

/* Narrows a package's sections to the skeleton's unit, and loads it. False if it is not there. */
bool dwarf_package_load(struct dwarf_unit *unit, struct dwarf_file *file, struct span index,
                        const struct dwarf_unit *skeleton);

/* Loads the unit of `file` that has the skeleton's ID, and lends it the skeleton's sections. */
bool dwarf_split_load(struct dwarf_unit *unit, struct dwarf_file *file,
                      const struct dwarf_unit *skeleton, struct error *error);
