/* Whether the files that an ID's result was made from are still as they were then. */
#pragma once

#include "fs/resolve/answer.h"

/*
 * True if one has changed or gone, and so may have been half written, and a local source has DWARF
 * for the ID now. It waits only briefly for a disk, and is false if there is no answer by then.
 */
bool is_outdated(struct resolver *resolver, struct result *result);
