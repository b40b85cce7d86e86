/* What the values of headers say. Any of them may be NULL, for a header that is missing. */
#pragma once

#include "convert/base/common.h"

#include <time.h>

/* Its time tells neither how much of a guess was right, nor whether its length was. */
bool is_same_secret(const char *secret, struct text guess);

/* The token of "Bearer TOKEN". It is empty for any other scheme. */
struct text bearer_token(const char *authorization);

/* Whether a browser could reach it only on its own machine, whatever DNS says. */
bool host_is_loopback(const char *host);

/* Whether the page that made a request came from this host and port. */
bool origin_is_host(const char *origin, const char *host);

/* Whether a list with commas has the word, in any letter case. */
bool header_lists(const char *list, const char *word);

/* False unless it is a decimal number and nothing else. One too large for 64 bits is the largest.
 */
bool parse_count(const char *text, uint64_t *count);

enum range_kind { RANGE_WHOLE, RANGE_PART, RANGE_OUTSIDE };

struct byte_range {
    enum range_kind kind;
    uint64_t offset, size;
};

/* For a file of this size. Several ranges, or a malformed one, mean all of it, as RFC 9110 allows.
 */
struct byte_range parse_range(const char *header, uint64_t size);

struct http_date {
    char text[sizeof "Thu, 01 Jan 1970 00:00:00 GMT"];
};

struct http_date format_date(time_t time);
