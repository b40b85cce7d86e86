/*
 * The file offsets of an ID. A debug-only file has lost them, so they are learned from other files,
 * and kept in a note in the cache.
 */
#pragma once

#include "fs/resolve/answer.h"

/* A new reference to the report of an ID's result, with what the ID has learned. */
json_t *offsets_report(struct resolver *resolver, struct result *result);

/* The same for any answer with a result. A path has its own segments, and never its ID's. */
json_t *report_of_answer(const struct query *query, const struct answer *answer);

bool offsets_are_lacking(struct resolver *resolver, struct result *result);

/* Keeps the segments in these facts, if they fit the result and say more. It does not wait. */
void offsets_learn(struct resolver *resolver, struct result *result, json_t *facts);

/* The same, from the report of another result for that ID, which may be NULL. */
void offsets_inherit(struct resolver *resolver, struct result *result, const struct result *other);

/* Whether an ID, which all users share, may learn from a file that the caller named by path. */
bool is_trusted_for_id(const struct query *query, const struct found *file);

/* offsets_learn, from a file that the query's caller named by path, if an ID may trust it. */
void offsets_learn_from_path(const struct query *query, struct result *result,
                             const struct binary *image);

/* Returns once all that was learned has been given to the cache. */
void offsets_save(struct resolver *resolver);
