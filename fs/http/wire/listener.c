#include "fs/http/wire/listener.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/http/wire/headers.h"

#include <strings.h>

#define LOOPBACK "127.0.0.1"
#define SCHEME "http://"

static void describe(struct listen_address *address)
{
    char host[INET6_ADDRSTRLEN] = "";
    char port[sizeof "65535"] = "";
    getnameinfo((const struct sockaddr *)&address->socket, address->size, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    format_array(address->url, strchr(host, ':') ? SCHEME "[%s]:%s" : SCHEME "%s:%s", host, port);
    address->is_loopback = host_is_loopback(address->url + strlen(SCHEME));
}

/* Cuts the text before its port. Clients try both of localhost's addresses, but most write this
 * one. */
static const char *take_host(char *text, char *colon)
{
    if (!colon)
        return LOOPBACK;
    *colon = 0;
    if (text[0] == '[' && ends_with(text, "]")) {
        colon[-1] = 0;
        return text + 1;
    }
    if (strcasecmp(text, "localhost") == 0)
        return LOOPBACK;
    return text[0] ? text : "0.0.0.0";
}

bool listen_address_parse(struct listen_address *address, const char *text, struct error *error)
{
    char copy[NI_MAXHOST];
    const bool is_url = strncasecmp(text, SCHEME, strlen(SCHEME)) == 0;
    format_array(copy, "%.*s",
                 TEXT_ARGUMENTS(text_trimmed(text_of(text + (is_url ? strlen(SCHEME) : 0)))));
    if (ends_with(copy, "/"))
        copy[strlen(copy) - 1] = 0;
    char *colon = strrchr(copy, ':');
    const char *port = colon ? colon + 1 : copy;
    uint64_t number = 0;
    if (strstr(copy, "://"))
        return fail(error, ERROR_INVALID,
                    "--listen %s: gsymfs speaks plain HTTP; put a proxy in front for TLS", text);
    if (!parse_count(port, &number) || number > UINT16_MAX ||
        (copy[0] != '[' && strchr(copy, ':') != colon))
        return fail(error, ERROR_INVALID,
                    "--listen needs PORT, ADDRESS:PORT or [ADDRESS]:PORT, not \"%s\"", text);
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    const int code = getaddrinfo(take_host(copy, colon), port, &hints, &found);
    if (code)
        return fail(error, ERROR_INVALID, "--listen %s: %s", text, gai_strerror(code));
    *address = (struct listen_address){.size = found->ai_addrlen};
    memcpy(&address->socket, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    describe(address);
    return true;
}

static bool set_option(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

static int open_bound(const struct listen_address *address, bool is_shared)
{
    const sa_family_t family = address->socket.ss_family;
    int bound = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bound >= 0 &&
        !(set_option(bound, SOL_SOCKET, SO_REUSEADDR, true) &&
          set_option(bound, SOL_SOCKET, SO_REUSEPORT, is_shared) &&
          (family != AF_INET6 || set_option(bound, IPPROTO_IPV6, IPV6_V6ONLY, false)) &&
          bind(bound, (const struct sockaddr *)&address->socket, address->size) == 0))
        close_descriptor(&bound);
    return bound;
}

/* Two unrelated servers would otherwise share a port, and each get half of the requests. */
static bool is_free(const struct listen_address *address)
{
    CLEANUP(close_descriptor) int probe = open_bound(address, false);
    return probe >= 0;
}

int listen_at(struct listen_address *address, enum succession succession, struct error *error)
{
    int listener = succession != SUCCESSION_FIRST || is_free(address)
                       ? open_bound(address, succession != SUCCESSION_NONE)
                       : -1;
    if (listener < 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address->socket, &address->size) != 0) {
        error_set_errno(error, "cannot listen on %s", address->url);
        close_descriptor(&listener);
    }
    describe(address);
    return listener;
}
