/* A stripped image takes its ID's result and adds its own stubs, so that the DWARF is read once. */
#pragma once

#include "fs/resolve/results/recipe.h"

/*
 * Asks the image's ID, if the caller could make the same of it. True if it has a full result, or
 * will have; the answer then says so. Else `lesser` may get a result that no source would give.
 */
bool ask_id_of_image(const struct recipe *recipe, struct search_outcome *outcome,
                     struct answer *answer, struct result **lesser);

/* Makes the image's result of `base`. Fails with ERROR_AMBIGUOUS if that is another build's. */
enum production produce_from_base(struct recipe recipe, struct result *base, struct answer *answer);
