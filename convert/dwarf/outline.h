/*
 * One pass over a unit that decodes no attribute and builds no tree. It notes where the DIEs that
 * describe code are, so that they can be read afterwards, by any thread and only if needed.
 */
#pragma once

#include "convert/dwarf/unit.h"

enum { MAX_DIE_DEPTH = 1 << 16 };

/* An inlined call or a call site. Those of one function form a list, in the order of the DIEs. */
struct outline_call {
    uint64_t offset;
    uint32_t parent; /* the enclosing call's position in that list, from 1; 0 is the function */
    uint32_t next;
};

struct outline_list {
    uint32_t first;
    uint32_t last;
    uint32_t count;
};

/* A subprogram that has addresses. */
struct outline_function {
    uint64_t offset;
    struct outline_list inlined;
    struct outline_list sites;
};

/* All zeros is ready for use, and the memory is reused from unit to unit. */
struct outline {
    bool wants_inlined;
    bool wants_sites;
    VECTOR(struct outline_function) functions;
    VECTOR(struct outline_call) calls;
    VECTOR(struct outline_frame) frames;
};

/* Also fills the unit's scopes, if its language has use for them or `all_scopes` is set. */
bool dwarf_outline_read(struct outline *outline, struct dwarf_unit *unit, bool all_scopes,
                        struct error *error);
void dwarf_outline_deinit(struct outline *outline);

/* Whether plain names in this language are given the names of their scopes, as LLVM does. */
bool dwarf_language_is_scoped(uint64_t language);
bool dwarf_language_is_c(uint64_t language);
