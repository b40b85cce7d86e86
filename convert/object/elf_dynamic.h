/* An ELF object with no section headers, seen as the loader sees it. */
#pragma once

#include "convert/object/object.h"

/*
 * Gives the object a section header for each segment, and the symbols and relocations that its
 * dynamic segment leads to, and sees whether it is Go's. Damage costs only those. The source need
 * not be in memory.
 */
bool elf_adopt_segments(struct object *object, struct section dynamic, struct error *error);

/* The header that stands for the segment in which `address` lies, or NULL. */
const struct section_header *elf_segment_at(const struct object *object, uint64_t address);
