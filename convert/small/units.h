/* The DWARF of a small debug file. */
#pragma once

#include "convert/gsym/reader.h"
#include "convert/small/parts.h"

/* Fills in the parts that are DWARF. They stay empty if no function has lines. */
bool write_units(const struct gsym_reader *reader, uint8_t address_size,
                 struct buffer parts[PART_COUNT], struct error *error);

/* Changes a small file's abbreviations so that its functions have their linkage names alone. */
void drop_plain_names(uint8_t *abbrevs, size_t size);
