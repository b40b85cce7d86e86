/* What a report says of a binary's headers: its architecture and its segments. */
#pragma once

#include "fs/service/resolve/answer.h"

/* Each of these gives a new reference, or NULL if memory runs out. */

/* "arch" and "segments". It is empty for a packed file, whose headers only a worker reads. */
json_t *facts_of_binary(const struct binary *binary);

/* The same, and "file", by which a caller can tell that the path means the same file to it. */
json_t *facts_of_path(const struct binary *image);

/* The report of the answer's result, with all that is known besides. */
json_t *report_of_answer(const struct answer *answer);
