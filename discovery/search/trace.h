/*
 * What a conversion asked for, and the identity of each file that it got. A result is valid for
 * a user only if the same questions, asked with that user's rights, get the same answers.
 */
#pragma once

#include "discovery/files/watch.h"
#include "discovery/search/search.h"

/* In bytes: from here on, a trace's files are watched rather than looked at each time. */
#define LONG_TRACE (2 * KIB)

/* `identity` is empty if nothing was found. Traces are stored in caches. */
void trace_add(struct buffer *trace, const struct companion_request *request, const char *identity);

/* The files of this machine that a conversion read: its image, and then its companions. */
struct local_inputs {
    const char *next; /* an identity; at first the image's */
    struct span trace;
};

/* Gives the identity of the next one, or NULL. */
const char *local_inputs_next(struct local_inputs *inputs);

struct replay {
    struct span trace;
    struct search_query search;
    bool is_of_found_only;   /* a question that found nothing is not asked again */
    struct watches *watches; /* NULL, or where a long trace that held is remembered */
    uint64_t watch_key;      /* for this trace, these rights and this view */
};

bool trace_holds(const struct replay *replay, struct search_outcome *outcome);
