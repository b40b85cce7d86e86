/* An ELF object's headers and notes. */
#pragma once

#include "convert/object/object.h"

bool elf_init(struct object *object, struct error *error);

/* The name in a section header; empty if it is damaged. The source must be in memory. */
const char *elf_section_name(const struct object *object, const struct section_header *header);
