#include "fs/http/wire/headers.h"

#include "convert/base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

enum { DECIMAL = 10 };

bool is_same_secret(const char *secret, struct text guess)
{
    const size_t size = strlen(secret);
    volatile size_t difference = size ^ guess.size;
    for (size_t i = 0; i < size; i++)
        difference |= (uint8_t)(secret[i] ^ (i < guess.size ? guess.data[i] : 0));
    return difference == 0;
}

/* What follows the prefix, in any letter case, or NULL. */
static const char *after(const char *text, const char *prefix)
{
    return text && strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

struct text bearer_token(const char *authorization)
{
    return text_trimmed(text_of(after(authorization, "Bearer ") ?: ""));
}

bool host_is_loopback(const char *host)
{
    char name[NAME_MAX + 1];
    struct in_addr four;
    struct in6_addr six;
    if (host[0] == '[')
        return format_array(name, "%.*s", (int)strcspn(host + 1, "]"), host + 1) &&
               inet_pton(AF_INET6, name, &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
    if (!format_array(name, "%.*s", (int)strcspn(host, ":"), host))
        return false;
    if (inet_pton(AF_INET, name, &four) == 1)
        return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return strcasecmp(name, "localhost") == 0 || strcasecmp(name, "localhost.") == 0;
}

bool origin_is_host(const char *origin, const char *host)
{
    const char *authority = after(origin, "http://") ?: after(origin, "https://");
    return authority && host && strcasecmp(authority, host) == 0;
}

bool header_lists(const char *list, const char *word)
{
    for (const char *start = list; start && *start;) {
        const char *end = strchrnul(start, ',');
        const struct text item = text_trimmed(text_between(start, end));
        if (item.size == strlen(word) && strncasecmp(item.data, word, item.size) == 0)
            return true;
        start = end + (*end != 0);
    }
    return false;
}

/* Moves past the digits. False if there are none. */
static bool take_count(const char **text, uint64_t *count)
{
    char *end = NULL;
    if (!isdigit((unsigned char)**text))
        return false;
    *count = strtoull(*text, &end, DECIMAL);
    *text = end;
    return true;
}

bool parse_count(const char *text, uint64_t *count)
{
    return text && take_count(&text, count) && !text[strspn(text, " \t")];
}

struct byte_range parse_range(const char *header, uint64_t size)
{
    const struct byte_range whole = {RANGE_WHOLE, 0, size};
    const char *text = after(header, "bytes=");
    uint64_t first = 0;
    uint64_t last = UINT64_MAX;
    if (!text)
        return whole;
    const bool has_first = take_count(&text, &first);
    if (*text++ != '-')
        return whole;
    const bool has_last = take_count(&text, &last);
    if (text[strspn(text, " \t")] || !(has_first || has_last) || last < first)
        return whole;
    if (!has_first) {
        first = size - MIN(last, size);
        last = UINT64_MAX;
    }
    if (first >= size)
        return (struct byte_range){RANGE_OUTSIDE, 0, 0};
    return (struct byte_range){RANGE_PART, first, MIN(last, size - 1) - first + 1};
}

struct http_date format_date(time_t time)
{
    struct http_date date = {""};
    struct tm parts;
    if (gmtime_r(&time, &parts))
        strftime(date.text, sizeof date.text, "%a, %d %b %Y %T GMT", &parts);
    return date;
}
