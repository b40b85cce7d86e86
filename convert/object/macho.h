/* The Mach-O side of the object view. */
#pragma once

#include "convert/object/object.h"

enum { MAX_UNIVERSAL_SLICES = 44 };

bool macho_init(struct object *object, struct error *error);

/* A symbol ends where `image` says that the next function starts. */
bool macho_read_symbols(const struct object *image, const struct object *object,
                        const struct symbol_table *table, symbol_list *out);

bool macho_read_variables(const struct object *object, symbol_list *out);

/* Finds the slices of a universal file. There is at least one. */
bool macho_universal_slices(const struct source *source, struct source slices[MAX_UNIVERSAL_SLICES],
                            size_t *count, struct error *error);

/* An entry of the symbol table, stabs included. */
struct macho_symbol {
    const char *name; /* as it is stored; empty if it is damaged */
    uint8_t type;
    uint8_t section;
    uint64_t value;
};

enum { N_FUN = 0x24, N_SO = 0x64, N_OSO = 0x66, N_LIB = 0x68 };

/* False past the last entry. The source must be in memory. */
bool macho_symbol_at(const struct object *object, uint64_t index, struct macho_symbol *symbol);

/* The code section that a symbol is defined in, or NULL. */
const struct section_header *macho_code_section(const struct object *object,
                                                const struct macho_symbol *symbol);

/* For a file in a bundle's Contents/Resources/DWARF, the path of the bundle's Info.plist. */
bool bundle_plist_path(const char *dwarf_path, char out[PATH_MAX]);
