/* One request to one server, through its redirects. Private to the HTTP client. */
#pragma once

#include "discovery/net/libcurl.h"
#include "discovery/net/request.h"
#include "discovery/net/server.h"

#include <stdatomic.h>

struct transfer {
    const struct curl_functions *curl;
    _Atomic uint64_t *bytes_in_flight; /* of all transfers together */
    CURLM *multi;
    CURLSH *share;
    const struct http_request *request;
    struct server *server;
    int upload; /* -1 for a download */
    uint64_t upload_size;

    CURL *easy; /* NULL unless it is running */
    struct curl_slist *headers;
    uint32_t attempts, redirects, polls;
    int descriptor;
    uint64_t done; /* bytes */
    double start;
    double send_at;     /* when a retry's pause ends; 0 once it is sent */
    double hasty_limit; /* on a stall; 0 if the policy's stall limit is all that applies */
    double mark_time;   /* when `done` last passed a mark */
    uint64_t mark;
    uint64_t unwanted;     /* bytes in the body of a reply that is no success */
    struct buffer refusal; /* the body of a reply that is no success */
    enum reply reply;
    struct error error;
};

/* Starts it, or fails it at once if its server is being left alone. */
void transfer_start(struct transfer *transfer);

/* Takes libcurl's verdict. A redirect or a retry leaves it running. */
void transfer_finish(struct transfer *transfer, CURLcode code);

/* Sends a retry that is due. Fails it if it has run or stalled for too long. */
void transfer_check_time(struct transfer *transfer);

/* The size that the server announced, or 0. */
uint64_t transfer_total(const struct transfer *transfer);
void transfer_deinit(struct transfer *transfer);
