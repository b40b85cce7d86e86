/* The one way from a subject to a result, for every front end. */
#pragma once

#include "fs/resolve/answer.h"

/* Initialises the answer. Call answer_deinit whether or not it succeeds. */
bool resolve(const struct query *query, struct answer *answer);

/* resolve with GOAL_PEEK. It identifies the caller if the subject is a path. */
bool peek(struct resolver *resolver, struct caller *caller, const char *subject, bool wants_small,
          struct answer *answer);
