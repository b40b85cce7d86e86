/* A store of finished GSYM files that a fleet shares: S3-compatible, or plain HTTP with PUT. */
#pragma once

#include "discovery/net/downloads.h"
#include "discovery/store/keyring.h"

enum { REGION_SIZE = 64 };

/* What the operator should know of a store. Each is empty if there is nothing to say. */
struct remote_notes {
    char keys[ERROR_MESSAGE_SIZE];    /* where they are from, or why there are none */
    char refusal[ERROR_MESSAGE_SIZE]; /* the last that a setting can mend */
};

struct remote {
    bool is_configured;
    struct server server;
    struct http_policy policy;
    bool is_s3, wants_keys;
    char region[REGION_SIZE];
    struct keyring keyring;
    pthread_mutex_t lock; /* on what follows */
    struct remote_notes notes;
    bool is_upload_refused;                              /* so a download does not clear the note */
    void (*log)(const char *format, ...) PRINTF_LIKE(1); /* told of each new note; may be NULL */
};

/* `remote` must be zeroed. Call remote_deinit even if it fails. */
bool remote_init(struct remote *remote, const char *url, uint64_t max_download,
                 struct error *error);
void remote_deinit(struct remote *remote);

struct remote_notes remote_notes(struct remote *remote);

struct remote_query {
    struct remote *remote;
    struct http *http;
    struct http_request request; /* give its path, hooks and log */
};

/* A download_fetcher for a query. The file is not checked. */
bool remote_fetch(void *context, struct download *download, struct error *error);

/*
 * What an upload would replace. It succeeds with no descriptor if the file is missing, forbidden,
 * empty or too large. A failure leaves open what the store has.
 */
bool remote_fetch_for_writer(struct remote_query query, struct download *download,
                             struct error *error);

/* Whether the store says that it has the file. */
bool remote_has(const struct remote_query *query);

/* Tries a few times, and waits out a short rest of the store. */
bool remote_upload(const struct remote_query *query, int descriptor, uint64_t size,
                   struct error *error);
