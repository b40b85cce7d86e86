/* A debug-only file has lost its stubs and its file offsets. The binaries of its ID have them. */
#pragma once

#include "fs/resolve/answer.h"

/* Looks in the local sources, without waiting, for a binary with this ID that has stubs. */
bool find_binary_with_stubs(const struct query *query, const struct build_id *id,
                            struct binary *out);

/*
 * Looks for the file offsets that a record lacks, as far as the query's `offset_effort` says.
 * `gsym` is as for record_learn, and `trouble` as for keep_if_passing. True if the record has
 * changed.
 */
bool seek_offsets(const struct query *query, const struct build_id *id, uint32_t revision,
                  struct image *record, struct span gsym, struct error *trouble);

/* Gives `visit` each file that a local source has under the ID, until that is false. */
void visit_local_files(const struct search_query *search, const struct build_id *id,
                       bool (*visit)(void *context, struct binary *file), void *context);
