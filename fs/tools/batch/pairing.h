/* `cache add` makes one result of all the files that it is given for an ID. */
#pragma once

#include "fs/tools/batch/inputs.h"

/*
 * Links the items of each ID for which one has DWARF, in the order of their kinds. The list must
 * not grow afterwards. False if memory runs out.
 */
bool pair_inputs(input_list *inputs);

/* The binary that adds most to a linked item, or NULL if it needs none or has none. */
const struct input_item *binary_for(const struct input_item *item);
