/* A debuginfod client, set up by the environment variables that elfutils reads. */
#pragma once

#include "convert/base/build_id.h"
#include "discovery/net/downloads.h"

struct debuginfod {
    VECTOR(struct server) servers;
    struct http_policy policy;
    char *cache_path;       /* elfutils' cache, or NULL */
    bool skipped_enforcing; /* servers were left out, because their signatures cannot be checked */
};

/*
 * Each of `urls` is a list of URLs or the word "system". With none, DEBUGINFOD_URLS is used.
 * `client` must be zeroed. Call debuginfod_deinit even if it fails.
 */
bool debuginfod_init(struct debuginfod *client, const string_list *urls, uint64_t max_download,
                     struct error *error);
void debuginfod_deinit(struct debuginfod *client);

struct debuginfod_query {
    const struct debuginfod *client;
    struct http *http;
    struct build_id id;
    const char *arch;            /* empty for any */
    const char *kind;            /* "debuginfo" or "executable" */
    struct http_request request; /* give its fallback flag, hooks and log */
};

/* Opens the file if elfutils' cache has it. */
bool debuginfod_open_cached(struct debuginfod_query *query, struct download *download);

/* A download_fetcher for a query. The file has the right ID and architecture. */
bool debuginfod_fetch(void *context, struct download *download, struct error *error);
