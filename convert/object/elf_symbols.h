/* An ELF object's symbols and relocations. */
#pragma once

#include "convert/object/object.h"

bool elf_read_symbols(const struct object *object, const struct symbol_table *table,
                      symbol_list *out);

bool elf_read_variables(const struct object *object, const struct symbol_table *table,
                        symbol_list *out);

/* Whether `section` means nothing until elf_relocate has run on it. Never so in a linked file. */
bool elf_needs_relocation(const struct object *object, const struct section *section);

/* Whether elf_relocate knows this machine's relocations. */
bool elf_can_relocate(const struct object *object);

/* Applies a section's relocations to a copy of its decompressed bytes. */
bool elf_relocate(const struct object *object, const struct section *section, uint8_t *data,
                  size_t size, struct error *error);

/* Whether .dynsym defines any function. The source need not be in memory. */
bool elf_exports_code(const struct object *object);
