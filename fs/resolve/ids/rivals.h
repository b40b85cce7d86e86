/* An ID that two different builds claim gives neither: a wrong name is worse than none. */
#pragma once

#include "fs/resolve/answer.h"

/*
 * Fails with ERROR_AMBIGUOUS if a local source, or an upload, had another build under the ID of the
 * answer's result. Where only a worker could tell and the goal allows none, the answer becomes
 * provisional.
 */
bool check_rivals(const struct query *query, struct answer *answer);

/*
 * The same between a file that is to be uploaded and the result that its ID has. A refusal is
 * remembered, and then that ID gives nothing, since its crashes may be either build's. To `pin` the
 * ID's own build chooses that one, now and later.
 */
bool check_upload(const struct query *query, const struct binary *file, bool pin,
                  struct error *error);
