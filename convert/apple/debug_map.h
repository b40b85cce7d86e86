/* The DWARF of a Mach-O program that has no dSYM. */
#pragma once

#include "convert/inputs/input.h"

/* Reads DWARF from the object files that a program's debug map names, at the linked addresses. */
bool follow_debug_map(struct conversion *conversion, const struct object *program);
