/* An ID that two different builds claim gives neither: a wrong name is worse than none. */
#pragma once

#include "fs/resolve/answer.h"

/*
 * Fails with ERROR_AMBIGUOUS if a local source has another build under the ID of the answer's
 * result. Where only a worker could tell and the goal allows none, the answer becomes provisional.
 */
bool check_rivals(const struct query *query, struct answer *answer);

/* The same for one file. A file that cannot be read, or is half written, is no rival. */
bool check_rival(const struct query *query, struct result *result, const struct binary *file,
                 struct error *error);
