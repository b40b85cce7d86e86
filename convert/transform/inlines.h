/* Trees of inlined calls. */
#pragma once

#include "convert/transform/state.h"

/* Reads a function's calls once, then gives each of its pieces a tree. */
bool read_inlined_calls(struct unit_work *unit, struct workspace *workspace,
                        const struct outline_function *function);
bool build_inline_tree(struct unit_work *unit, struct workspace *workspace,
                       struct gsym_function *piece);
