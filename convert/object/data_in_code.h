/*
 * Symbols that are typed as data but lie in code. GHC types its code so, because a table stands
 * before each entry. Assembly has real tables there, which must not hide a function.
 */
#pragma once

#include "convert/object/object.h"

/* Adds to `functions` the parts of `data` that no function has. False if memory runs out. */
bool add_data_in_code(const symbol_list *data, symbol_list *functions);
