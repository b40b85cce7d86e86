/* Fills the cache from many inputs at once, for `warm` and `cache add`. */
#pragma once

#include "fs/tools/batch/client.h"

/* Carries on past failures, and sums them up. */
enum status fill_cache(struct options *options, enum control_action action, char *const *operands,
                       size_t count);
