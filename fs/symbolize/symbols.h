/* A module's symbol tables. GSYM keeps one name for each address, and no variables. */
#pragma once

#include "fs/symbolize/module.h"

/*
 * Replaces `places` with the functions of this name, one for each address. Where no full symbol
 * table can be had, the GSYM file's own names count too.
 */
bool module_functions_named(struct module *module, struct text name, place_list *places,
                            struct error *error);

/* For "name" or "name+0x12", whose offset is hexadecimal. The name must mean one function. */
bool module_address_of_name(struct module *module, const char *word, uint64_t *address,
                            struct error *error);

/* The variable that holds an address, or NULL. */
const struct named_place *module_variable_at(struct module *module, uint64_t address);

/* The first section of an ELF file with this name. Its name is not set. */
bool module_section_named(struct module *module, const char *name, struct image_section *section);
