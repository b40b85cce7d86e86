/* One conversion in a worker, from the opened image to the result in the cache. */
#pragma once

#include "fs/resolve/results/recipe.h"

/* Appends to `trace` what the converter asked for, whether or not it succeeds. */
enum production convert_in_worker(const struct recipe *recipe, const char *variant,
                                  struct buffer *trace, struct search_outcome *outcome,
                                  struct answer *answer);

/* Checks the header and tables of a GSYM file that nobody can change, and gives its ID. */
bool check_gsym(const struct resolver *resolver, int descriptor, struct build_id *id,
                struct error *error);
