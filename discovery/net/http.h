/* Downloads and uploads, over libcurl. */
#pragma once

#include "discovery/net/request.h"
#include "discovery/net/server.h"

struct http;

struct http *http_create(void);
void http_destroy(struct http *http);

/* Closes connections that have long been idle. */
void http_expire(struct http *http);

/*
 * Asks all the servers at once, and gives the first sound reply. ERROR_NOT_FOUND means that every
 * one of them said that it has no such file.
 */
bool http_get(struct http *http, struct server *servers, size_t count,
              const struct http_request *request, int *descriptor, const struct server **winner,
              struct error *error);

bool http_put(struct http *http, struct server *server, const struct http_request *request,
              int descriptor, uint64_t size, struct error *error);
