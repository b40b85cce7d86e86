/* A debug-only file has lost its stubs, so an ID's result is made from the binary if it can be. */
#pragma once

#include "fs/resolve/answer.h"

/* Whether a result that was made without this binary would have fewer names. */
bool adds_stubs(const struct query *query, const struct binary *binary);

/* Whether it was made here, and names no stubs. */
bool lacks_stubs(const struct result *result);

/* Looks in the local sources, without waiting, for a binary with this ID that adds stubs. */
bool find_binary_with_stubs(const struct query *query, const struct build_id *id,
                            struct binary *out);
