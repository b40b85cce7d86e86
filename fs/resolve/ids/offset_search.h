/* Looks in the sources for the file offsets that an ID's result lacks. */
#pragma once

#include "fs/resolve/answer.h"

/* It goes as far as the query's `offset_effort` says. Finding nothing is no failure. */
void seek_offsets(const struct query *query, const struct build_id *id, struct result *result);
