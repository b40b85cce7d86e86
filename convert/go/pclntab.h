/* Go's own table of functions, which stays in a program however it is stripped. */
#pragma once

#include "convert/inputs/conversion.h"

/*
 * Adds a piece for each Go function that the DWARF's pieces leave out, or with `no_dwarf` a symbol.
 * A table that cannot be read is a warning. False only if the conversion has failed.
 */
bool read_go_table(struct conversion *conversion, const struct object *image);
