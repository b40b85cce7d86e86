/* Whether the files that an ID's result was made from are still as they were then. */
#pragma once

#include "fs/service/resolve/resolver.h"

/*
 * False if one has changed or gone: it may have been half written. It waits for a disk only
 * briefly, and is true if there is no answer by then.
 */
bool inputs_are_unchanged(struct resolver *resolver, struct result *result);
