/* Gives a profile one function for each name and file that a frame has. */
#pragma once

#include "fs/tools/profiles/pprof.h"
#include "fs/tools/wording.h"

/* Set the first two, and zero the rest. */
struct functions {
    struct pprof *profile;
    const struct modules *modules; /* whose strings it is given */

    /* Each from a hash of where the strings are: to a function's ID, or to a string's index. */
    struct table ids, names, files;
    uint32_t generation; /* of the modules, when those were learned */
    struct buffer text, escaped;
};

void functions_deinit(struct functions *functions);

/* The ID of the frame's function, or 0 if memory runs out. */
uint64_t function_for(struct functions *functions, const struct gsym_frame *frame);
