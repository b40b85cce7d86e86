/* The names of functions and inlined calls, by LLVM's rules. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/dwarf/unit.h"

/* At most this many DIEs are read for one name, and this many scopes put in front of it. */
enum { MAX_NAME_REFERENCES = 16, MAX_NAME_SCOPES = 64 };

struct dwarf_name {
    const char *text; /* NULL if there is none; in the sections, or in the caller's buffer */
    bool is_late;     /* it is in a unit that is not inflated yet: ask again once all are */
};

/*
 * The linkage name, found through specifications and abstract origins; else the plain name, with
 * its enclosing scopes in front if `scoped`.
 */
struct dwarf_name dwarf_name(struct dwarf_unit *unit, uint64_t offset, bool scoped,
                             struct buffer *storage);

/* An attribute's number, from the DIE or one that it refers to within its unit; else `fallback`. */
uint64_t dwarf_inherited_number(const struct dwarf_unit *unit, uint64_t offset, enum slot slot,
                                uint64_t fallback);

/*
 * The unit that declares the DIE or, in Zig, its container; NULL if none does. `file` is set to an
 * index in that unit's line table.
 */
struct dwarf_unit *dwarf_declaring_unit(struct dwarf_unit *unit, uint64_t offset, uint64_t *file);
