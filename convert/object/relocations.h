/* The relocations of an ELF object's sections: REL, RELA and CREL. */
#pragma once

#include "convert/object/object.h"

/* Whether `section` means nothing until elf_relocate has run on it. Never so in a linked file. */
bool elf_needs_relocation(const struct object *object, const struct section *section);

/* Whether elf_relocate knows each of a section's relocations. If not, `error` names the first. */
bool elf_can_relocate(const struct object *object, const struct section *section,
                      struct error *error);

/* Applies a section's relocations to a copy of its decompressed bytes. */
bool elf_relocate(const struct object *object, const struct section *section, uint8_t *data,
                  size_t size, struct error *error);
