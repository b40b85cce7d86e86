/*
 * What a conversion asked for, and the identity of each file that it got. A result is valid for
 * a user only if the same questions, asked with that user's rights, get the same answers.
 */
#pragma once

#include "discovery/search/search.h"

/* `identity` is empty if nothing was found. Traces are stored in caches. */
void trace_add(struct buffer *trace, const struct companion_request *request, const char *identity);

/* `search` must have its image set. */
bool trace_holds(struct span trace, struct search *search);
