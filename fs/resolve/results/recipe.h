/* What decides one opened image's result, and how an attempt to get it can end. */
#pragma once

#include "discovery/search/trace.h"
#include "fs/resolve/answer.h"

#include <xxhash.h>

struct recipe {
    const struct query *query;
    struct search_query search; /* with the image */
    uint64_t owner;        /* the fingerprint of its caller's credentials; 0 for the daemon's */
    struct result *base;   /* NULL, or the ID's result, to which the image only adds its stubs */
    bool has_refused_base; /* its ID's result is another build's */
    bool is_upload; /* its result is made afresh, and does not depend on its file afterwards */
    bool is_live;   /* its image is a copy of memory, and its result is not kept */
    bool may_be_unlinked; /* the image, while it is read; a new change time then proves nothing */
};

enum production {
    PRODUCTION_DONE,    /* the answer has a result */
    PRODUCTION_NOT_YET, /* the goal asks for none, or the image is a download that was only assumed
                         */
    PRODUCTION_FAILED,  /* the answer has an error */
    PRODUCTION_AGAIN,   /* it has one too, but opening the image again may help */
};

enum { MAX_PRODUCTION_TRIES = 3 };

/* Appends the whole trace of a result that is made from a base. The base's report passes to it. */
static inline void trace_of_base(struct buffer *trace, const struct result *base)
{
    const struct result_facts *facts = result_facts(base);
    buffer_uint(trace, sizeof(uint64_t),
                XXH3_64bits_withSeed(facts->report, strlen(facts->report), facts->digest));
}

static inline struct local_inputs local_inputs_of(const struct result *result)
{
    return (struct local_inputs){result_facts(result)->identity, result_facts(result)->trace};
}
