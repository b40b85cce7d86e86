/* The search for one conversion's files, on behalf of one user. */
#pragma once

#include "discovery/search/query.h"

/*
 * Opens the candidate that follows the `attempt` refused ones. For ROLE_DEBUG, files with DWARF
 * come before those with symbols only; with no image, that finds the files of an ID. ROLE_IMAGE
 * gives every file that a local source has under the ID, for the caller to check.
 */
bool search_find(const struct search_query *query, const struct companion_request *request,
                 struct binary *out, struct search_outcome *outcome);

/* Asks the servers alone for an ID's binary. `trouble` is as for keep_if_passing. */
bool search_download_executable(const struct search_query *query, const struct build_id *id,
                                struct binary *out, struct error *trouble);

/* The search for an image's DWARF, as the converter will ask for it. */
struct companion_request debug_request_for(const struct binary *image);

/* Whether a search for this role looks at files alone, and never at the scan or a server. */
static inline bool is_sought_by_path_alone(enum input_role role)
{
    return role != ROLE_IMAGE && role != ROLE_DEBUG && role != ROLE_SUPPLEMENTARY;
}
