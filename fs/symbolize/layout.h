/* From the addresses that people have to those that a module is linked at. */
#pragma once

#include "fs/symbolize/module.h"

/* Where a module's first mapping is linked: its load address if it is not moved. */
uint64_t first_page_of(const struct gsym_reader *reader);

/*
 * The linked address of a run-time one in an ELF module that is loaded at `base`. patchelf may have
 * put pages in front of a program that is not moved, and its other files lack those.
 */
uint64_t module_address_from_base(struct module *module, uint64_t base, uint64_t address);

/* Fails with ERROR_NOT_FOUND if it is in no segment, and otherwise if that cannot be known. */
bool module_address_of_offset(struct module *module, uint64_t offset, uint64_t *address,
                              struct error *error);

/* The same by a record that has all the offsets that can be had. `name` is for the error. */
bool image_address_of_offset(const struct image *image, const char *name, uint64_t offset,
                             uint64_t *address, struct error *error);

/* Some of a module's code in a process. */
struct code_mapping {
    uint64_t start; /* 0 if it is not known */
    uint64_t size;
    uint64_t offset; /* in the file; 0 if it is not known */
    bool has_offset;
};

enum mapping_fit {
    FIT_NONE,      /* no segment of code has that length */
    FIT_AMBIGUOUS, /* several have, or it may as well be a piece of a longer one */
    FIT_ONE,
};

/*
 * Finds a mapping's segment by its length, which needs none of the module's file offsets. With
 * FIT_ONE, `linked_start` is where the mapping's start is linked.
 */
enum mapping_fit module_fit_mapping(struct module *module, const struct code_mapping *mapping,
                                    uint64_t *linked_start);

/* module_image, after a search for the file offsets that an ID's debug file has lost. */
const struct image *module_segments(struct module *module);
