/* An object's DWARF sections, and the other files that they lead to. Private to convert/. */
#pragma once

#include "convert/dwarf/unit.h"
#include "convert/inputs/input.h"
#include "convert/object/section_data.h"

/* A companion with all its DWARF loaded. All zeros is a closed one. */
struct dwarf_companion {
    struct input input;
    struct section_data sections[SECTION_DWARF_COUNT];
    struct dwarf_file file;
    bool has_file;
};

void dwarf_companion_close(struct dwarf_companion *companion);

/* Points a zeroed `file` at the sections, and initialises it. */
void dwarf_file_bind(struct dwarf_file *file, const struct section_data *sections, bool big_endian);

/* Finds the supplementary file, if the object names one. A missing one is a warning. */
bool find_supplementary(struct conversion *conversion, const struct object *object,
                        struct dwarf_companion *out);

/* Finds the package of split units, if there is one. */
bool find_package(struct conversion *conversion, const struct object *object,
                  struct dwarf_companion *out);

/*
 * Loads a skeleton's split unit from the package, else from its .dwo file. `holder` keeps what
 * the unit points into, until it is closed. A missing unit is a warning.
 */
bool find_split_unit(struct conversion *conversion, const struct object *object,
                     const struct dwarf_companion *package, const struct dwarf_unit *skeleton,
                     struct dwarf_companion *holder, struct dwarf_unit *unit);
