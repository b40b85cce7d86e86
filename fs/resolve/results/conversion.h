/* One conversion in a worker, from the opened image to the result in the cache. */
#pragma once

#include "fs/resolve/results/recipe.h"

/* Appends to `trace` what the converter asked for, whether or not it succeeds. */
enum production convert_in_worker(const struct recipe *recipe, const char *variant,
                                  struct buffer *trace, struct search_outcome *outcome,
                                  struct answer *answer);

/* Copies a result with its report for a worker, into a file that the caller closes. */
bool give_base(struct work *work, struct result *base, int *file, struct error *error);

/* Makes a worker's output the answer's result. The cache keeps it, unless it is of a live image. */
bool take_output(struct resolver *resolver, const struct result_facts *facts, bool is_live,
                 struct work *work, struct answer *answer);

/* The version of the GSYM file that it makes of an image. */
uint32_t version_for(const struct resolver *resolver, const struct binary *image);

/* Has a worker apply the rule of convert/belonging.h. Fails with ERROR_AMBIGUOUS if that says no.
 */
bool check_in_worker(const struct query *query, struct result *result, const struct binary *image,
                     struct error *error);

/* Checks the header and tables of a GSYM file that nobody can change, and gives its ID. */
bool check_gsym(int descriptor, uint32_t version, struct build_id *id, struct error *error);
