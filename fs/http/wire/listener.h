/* The socket that --listen names. */
#pragma once

#include "fs/resolve/common/front_end.h"

#include <netdb.h>

enum { URL_SIZE = sizeof "http://[]:65535" + INET6_ADDRSTRLEN };

struct listen_address {
    struct sockaddr_storage socket;
    socklen_t size;
    bool is_loopback;
    char url[URL_SIZE];
};

/* For PORT, which is on loopback, or HOST:PORT, [IPV6]:PORT or :PORT, which may be written as a
 * URL. */
bool listen_address_parse(struct listen_address *address, const char *text, struct error *error);

/* Gives a descriptor or -1. The address learns its port, if that was 0. In a succession, two
 * processes share the port for a moment, so that no client is refused. */
int listen_at(struct listen_address *address, enum succession succession, struct error *error);
