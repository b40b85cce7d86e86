/* The text of an .info file. */
#pragma once

#include "fs/resolve/answer.h"

/* What was used for the query's subject, or what was tried and what to do. */
void explain(const struct query *query, const struct answer *answer, struct buffer *out);
