/*
 * What the servers lately said about each file. Misses are remembered for a time, and downloads
 * are held briefly, so that a stat and the open after it cost one request.
 */
#pragma once

#include "discovery/net/http.h"

#include <limits.h>

struct downloads;

struct downloads *downloads_create(double miss_seconds);
void downloads_destroy(struct downloads *downloads);

struct download {
    int descriptor; /* the receiver's to close */
    char url[PATH_MAX];
};

typedef bool download_fetcher(void *context, struct download *download, struct error *error);

/* One attempt to get a file without repeating a request. */
struct download_request {
    const char *name;
    bool may_wait;
    double longest_miss; /* in seconds from the asking; 0 for the usual time */
    const struct wait_hooks *hooks;
    download_fetcher *fetch; /* called only if nothing is known, and by one thread at a time */
    void *context;
    bool was_fetched, is_unknown; /* set by downloads_get */
};

bool downloads_get(struct downloads *downloads, struct download_request *request,
                   struct download *download, struct error *error);

/* Lets go of a download that is no longer needed. */
void downloads_drop(struct downloads *downloads, const char *name);

/* Lets go of all. */
void downloads_drop_all(struct downloads *downloads);

/* Lets go of what has expired. */
void downloads_expire(struct downloads *downloads);
