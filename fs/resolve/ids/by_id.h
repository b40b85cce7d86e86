/* What an ID gives. Only configured sources and uploads have a say in it. */
#pragma once

#include "fs/resolve/answer.h"

/*
 * `stripped` is NULL if the ID itself was asked for. Otherwise it is the image for whose sake it
 * is, and only a source with DWARF is converted. It never changes what the ID gives.
 */
bool resolve_id(const struct query *query, const struct build_id *id, const struct binary *stripped,
                struct search_outcome *outcome, struct answer *answer);

/* Gives an ID's answer its image, after looking for the offsets that it lacks. `waits` for the
 * note. */
void describe_id(const struct query *query, struct answer *answer, bool waits);
