/* What Go's table tells of which build a program is. */
#pragma once

#include "convert/object/object.h"

/*
 * Gives a digest of the table, or 0 if the object has none that can be read. Unless `functions` is
 * NULL, appends those whose names a symbol table and DWARF spell alike. False if memory runs out.
 */
bool go_describe(const struct object *object, uint64_t *digest, symbol_list *functions);
