/* From the addresses that people have to those that a module is linked at. */
#pragma once

#include "fs/symbolize/module.h"

/* Where a module's first mapping is linked: its load address if it is not moved. */
uint64_t first_page_of(const struct gsym_reader *reader);

/* Fails with ERROR_NOT_FOUND if it is in no segment, and otherwise if that cannot be known. */
bool module_address_of_offset(struct module *module, uint64_t offset, uint64_t *address,
                              struct error *error);

struct module_section {
    const char *name;
    uint64_t address; /* in an object file, the one that the converter has made up */
    uint64_t size;
    bool is_code;
};

struct layout {
    segment_list segments;
    bool has_segments;                      /* the binary or a report has given them */
    bool is_relocatable;                    /* a .o or .ko file, whose sections all begin at 0 */
    VECTOR(struct module_section) sections; /* of an ELF file, in its order */
};

/* With only a report to go by, it has sections only for an object file. NULL if memory runs out. */
const struct layout *module_layout(struct module *module);

void layout_destroy(struct layout *layout);
