/* URLs, joined and compared as libcurl reads them. */
#pragma once

#include "discovery/net/libcurl.h"
#include "discovery/net/server.h"

/* The URL of `path` below a server, to be given to curl_free. NULL if it is malformed. */
char *url_below(const struct curl_functions *curl, const struct server *server, const char *path);

/* Whether the URL has the server's scheme, host and port. */
bool url_is_of_server(const struct curl_functions *curl, const struct server *server,
                      const char *url);
