/* One opened image's way to a result: from the cache, from another job, or from a conversion. */
#pragma once

#include "fs/resolve/results/recipe.h"

enum production produce(const struct recipe *recipe, struct search_outcome *outcome,
                        struct answer *answer);
