/*
 * A file that is being filled has zeros where its DWARF will be. Linkers pad with zeros too, so
 * they count as damage only where something else in the file says that more should be there.
 */
#pragma once

#include "convert/transform/state.h"

/* Warns if a reference or a name has led to zeros in this file. */
void report_zeros_met(struct transform *transform, const struct dwarf_file *file, const char *path);

/* Once all units are read: warns if zeros stand in place of one whose lines are there. */
void report_blank_units(struct transform *transform);
