/* The small debug file of a result. It is cached beside that, and found only through it. */
#pragma once

#include "fs/resolve/answer.h"

/*
 * Moves the answer's result to `answer->gsym`, and puts its small debug file in its place. Unless
 * the goal is to convert, that is NULL until it has been made.
 */
bool answer_with_small_file(const struct query *query, struct answer *answer);
