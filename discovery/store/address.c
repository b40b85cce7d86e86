#include "discovery/store/address.h"

#include "convert/base/text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <strings.h>

#define LOWERCASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define UNRESERVED LOWERCASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-._~"
#define ECS_HOST "169.254.170.2"

size_t url_origin_size(const char *url)
{
    const char *separator = strstr(url, "://");
    const char *host = separator ? separator + strlen("://") : url;
    return (size_t)(host - url) + strcspn(host, "/?#");
}

const char *aws_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

bool aws_is_region(const char *region)
{
    return region[0] && !region[strspn(region, UNRESERVED)];
}

void aws_append_encoded(struct buffer *out, struct text text, const char *kept)
{
    for (const char *at = text.data; at < text.data + text.size; at++) {
        if (*at && (strchr(UNRESERVED, *at) || strchr(kept, *at)))
            buffer_append(out, at, 1);
        else
            buffer_printf(out, "%%%02X", (uint8_t)*at);
    }
}

void aws_append_url(struct buffer *out, const char *url)
{
    const char *at = url + url_origin_size(url);
    buffer_append(out, url, (size_t)(at - url));
    for (; *at && *at != '?'; at++) {
        char byte = *at;
        if (byte == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            byte = (char)strtoul((char[]){at[1], at[2], 0}, NULL, 16);
            at += 2;
        }
        aws_append_encoded(out, (struct text){&byte, 1}, "/");
    }
    buffer_printf(out, "%s", at);
}

/* The hosts to which AWS's own clients send a container's token in the clear. */
static bool is_local_http(const char *url)
{
    static const char *const hosts[] = {"localhost", "[::1]", ECS_HOST, "169.254.170.23",
                                        "[fd00:ec2::23]"};
    char host[INET6_ADDRSTRLEN];
    if (!starts_with(url, "http://"))
        return false;
    const size_t start = strlen("http://");
    if (!format_array(host, "%.*s", (int)(url_origin_size(url) - start), url + start))
        return false;
    char *port = strrchr(host, ':');
    if (port && !port[1 + strspn(port + 1, "0123456789")])
        *port = 0;
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        if (strcasecmp(host, hosts[i]) == 0)
            return true;
    struct in_addr address;
    return starts_with(host, "127.") && inet_pton(AF_INET, host, &address) == 1;
}

bool aws_append_container_url(struct buffer *out, struct error *error)
{
    const char *relative = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *full = aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (relative && relative[0] != '/')
        return fail(error, ERROR_INVALID,
                    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI must start with a slash");
    if (!relative && full && !starts_with(full, "https://") && !is_local_http(full))
        return fail(error, ERROR_INVALID,
                    "AWS_CONTAINER_CREDENTIALS_FULL_URI must be https, or http on loopback or at "
                    "the agent of ECS or EKS");
    if (relative)
        buffer_printf(out, "http://" ECS_HOST "%s", relative);
    else if (full)
        buffer_printf(out, "%s", full);
    return true;
}
