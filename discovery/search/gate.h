/* The one gate that every candidate passes. Private to the search. */
#pragma once

#include "discovery/search/query.h"

struct gate {
    const struct search_query *query;
    const struct companion_request *request;
    struct search_outcome *outcome;
    const char *image_path, *dwarf_path;
    uint32_t to_skip; /* candidates that the converter has already refused */
    struct binary *out;
    struct binary *fallback; /* the best debug file so far that has no DWARF */
};

/* What led to a candidate's path, which says how far it is trusted and what is checked. */
enum lead {
    LEAD_BY_ID,    /* a configured source files it under the ID */
    LEAD_MIRRORED, /* a path from the input, under a configured folder */
    LEAD_NAMED,    /* a path from the input, in the image's own view */
    LEAD_LINK = 4, /* added to either of those two: the debug link named it */
};

/* Each is true if the candidate is now in `out`, and logs why if not. */
bool gate_try(struct gate *gate, uint32_t lead, const char *format, ...) PRINTF_LIKE(3);
bool gate_try_scan(struct gate *gate);
bool gate_try_servers(struct gate *gate, const char *kind);
bool gate_try_fallback(struct gate *gate);
