/* From an object's DWARF to pieces of the model. */
#pragma once

#include "convert/inputs/input.h"

/* Appends to `out`, in no particular order. `code` is sorted and disjoint; empty accepts all. */
bool transform_dwarf(struct conversion *conversion, const struct input *input,
                     const interval_list *code, piece_list *out);
