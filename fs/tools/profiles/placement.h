/* Chooses the module of a profile's mapping, and turns the mapping's addresses into the module's.
 */
#pragma once

#include "fs/tools/frames/records.h"
#include "fs/tools/profiles/pprof.h"

enum placement_kind {
    PLACED_NOWHERE,
    PLACED_BY_SLIDE,  /* every address is linked at a known distance */
    PLACED_BY_OFFSET, /* through the file's offsets */
    PLACED_IF_FIXED,  /* the profile names no file, so only a given program that never moves serves
                       */
};

struct placement {
    struct given_list *given;
    struct module_label label;
    struct code_mapping mapping; /* its size is 0 if the addresses are as linked */
    enum placement_kind kind;
    struct module *module;
    uint64_t slide;
    uint64_t known_size; /* how much of the mapping the slide holds for */
    struct error error;  /* for a record */
    struct error doubt;  /* about a module that no ID has chosen */
};

/* `mapping` may be NULL. It holds until modules_tidy. */
void place_mapping(struct placement *placement, struct given_list *given,
                   const struct pprof *profile, const Pprof__Mapping *mapping);

/* Sets the record's label, module, address, match and error. */
void place_address(struct placement *placement, uint64_t address, struct frame_record *record);
