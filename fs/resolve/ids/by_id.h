/* What an ID gives. Only configured sources and uploads have a say in it. */
#pragma once

#include "fs/resolve/answer.h"

/*
 * `stripped` is NULL if the ID itself was asked for. Otherwise it is the image for whose sake it
 * is, and only a source with DWARF and the same architecture counts.
 */
bool resolve_id(const struct query *query, const struct build_id *id, const struct binary *stripped,
                struct search_outcome *outcome, struct answer *answer);

/* Converts one object of a file, and publishes it under its ID unless a better result is there. */
bool add_upload(const struct query *query, const struct slice_selector *slice, bool pin,
                struct answer *answer);
