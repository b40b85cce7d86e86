/* A module's symbol tables. GSYM keeps one name for each address, and no variables. */
#pragma once

#include "fs/symbolize/module.h"

struct named_place {
    const char *name; /* it may end in a version, after "@" */
    uint64_t start;
    uint64_t size;    /* 0 if the table gives none */
    uint64_t room;    /* up to the next symbol or the section's end, which is the size in an oops */
    bool is_exported; /* it is in the dynamic symbol table */
};

typedef VECTOR(struct named_place) place_list;

void place_list_deinit(place_list *places);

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

void symbols_destroy(struct symbols *symbols);
