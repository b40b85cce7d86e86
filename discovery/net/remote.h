/* A store of finished GSYM files that a fleet shares: S3-compatible, or plain HTTP with PUT. */
#pragma once

#include "discovery/net/downloads.h"

struct remote {
    bool is_configured;
    struct server server;
    struct http_policy policy;
};

/* `remote` must be zeroed. Call remote_deinit even if it fails. */
bool remote_init(struct remote *remote, const char *url, uint64_t max_download,
                 struct error *error);
void remote_deinit(struct remote *remote);

struct remote_query {
    struct remote *remote;
    struct http *http;
    struct http_request request; /* give its path, hooks and log */
};

/* A download_fetcher for a query. The file is not checked. */
bool remote_fetch(void *context, struct download *download, struct error *error);

/* Whether the store says that it has the file. */
bool remote_has(const struct remote_query *query);

bool remote_upload(const struct remote_query *query, int descriptor, uint64_t size,
                   struct error *error);
