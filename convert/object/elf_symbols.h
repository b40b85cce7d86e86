/* An ELF object's symbols. */
#pragma once

#include "convert/object/object.h"

struct elf_symbol {
    uint32_t name;
    uint8_t info;
    uint64_t value; /* an address, also in a relocatable object */
    uint64_t size;
    const struct section_header *section; /* NULL if it is in none */
};

struct symbol_reader {
    const struct object *object;
    struct span entries;
    struct span large_indexes;
    size_t entry_size;
};

struct symbol_reader symbol_reader_for(const struct object *object,
                                       const struct symbol_table *table);

/* False past the last entry. */
bool elf_symbol_at(const struct symbol_reader *reader, uint64_t index, struct elf_symbol *symbol);

/* `descriptors` is the content of the image's .opd, if it has one. */
bool elf_read_symbols(const struct object *object, const struct symbol_table *table,
                      struct span descriptors, symbol_list *out);

bool elf_read_variables(const struct object *object, const struct symbol_table *table,
                        symbol_list *out);

/* Whether .dynsym defines any function. The source need not be in memory. */
bool elf_exports_code(const struct object *object);

/* The bit of an address that selects Thumb, MIPS16 or microMIPS code; 0 on other machines. */
uint64_t elf_mode_bit(const struct object *object);
