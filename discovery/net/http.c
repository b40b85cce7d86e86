#include "discovery/net/http.h"

#include "discovery/net/connections.h"
#include "discovery/net/transfer.h"

enum { POLL_MILLISECONDS = 100 };

struct http {
    pthread_mutex_t lock;
    _Atomic bool is_loaded;
    struct curl_functions curl;
    struct connections connections; /* once it is loaded */
    _Atomic uint64_t bytes_in_flight;
};

struct http *http_create(void)
{
    struct http *http = calloc(1, sizeof *http);
    if (http)
        pthread_mutex_init(&http->lock, NULL);
    return http;
}

void http_destroy(struct http *http)
{
    if (http && http->is_loaded)
        connections_deinit(&http->connections);
    free(http);
}

void http_expire(struct http *http)
{
    if (http->is_loaded)
        connections_expire(&http->connections);
}

static bool load_curl(struct http *http, struct error *error)
{
    static const char *const names[] = {CURL_FUNCTIONS(LIBRARY_NAME)};
    pthread_mutex_lock(&http->lock);
    if (!http->is_loaded &&
        load_library("libcurl.so.4", names, COUNT_OF(names), &http->curl, error)) {
        if (http->curl.curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) {
            connections_init(&http->connections, &http->curl);
            http->is_loaded = true;
        } else {
            error_set(error, ERROR_SYSTEM, "libcurl cannot start");
        }
    }
    const bool is_loaded = http->is_loaded;
    pthread_mutex_unlock(&http->lock);
    return is_loaded;
}

static void collect_verdicts(struct transfer *transfers, size_t count)
{
    const struct curl_functions *curl = transfers->curl;
    int ignored = 0;
    curl->curl_multi_perform(transfers->multi, &ignored);
    for (const CURLMsg *message;
         (message = curl->curl_multi_info_read(transfers->multi, &ignored));) {
        struct transfer *transfer = transfers;
        while (transfer < transfers + count && transfer->easy != message->easy_handle)
            transfer++;
        if (transfer < transfers + count)
            transfer_finish(transfer, message->data.result);
    }
}

/* Every server may send its whole file, so that one which starts and stalls delays no other. */
static struct transfer *race(struct transfer *transfers, size_t count)
{
    const struct wait_hooks *hooks = transfers->request->hooks;
    for (;;) {
        collect_verdicts(transfers, count);
        const struct transfer *leader = NULL;
        for (struct transfer *transfer = transfers; transfer < transfers + count; transfer++) {
            if (transfer->reply == REPLY_HIT)
                return transfer;
            if (transfer->easy)
                transfer_check_time(transfer);
            if (transfer->easy && (!leader || transfer->done > leader->done))
                leader = transfer;
        }
        if (!leader || !wait_goes_on(hooks, leader->done, transfer_total(leader)))
            return NULL;
        transfers->curl->curl_multi_poll(transfers->multi, NULL, 0, POLL_MILLISECONDS, NULL);
    }
}

/* Logs each server's answer. The error is that of the first which did more than miss. */
static void explain(struct transfer *transfers, size_t count, const struct transfer *winner,
                    struct error *error)
{
    const struct http_request *request = transfers->request;
    error->kind = ERROR_NOT_FOUND;
    for (struct transfer *transfer = transfers; transfer < transfers + count; transfer++) {
        if (transfer->easy)
            error_set(&transfer->error, ERROR_UNREACHABLE, "not waited for");
        const char *outcome = transfer == winner ? "downloaded" : transfer->error.message;
        if (request->log && (!winner || transfer == winner))
            buffer_printf(request->log, "%s/%s: %s\n", transfer->server->label, request->path,
                          outcome);
        if (!winner && error->kind == ERROR_NOT_FOUND)
            error_set(error, transfer->error.kind, "%s/%s: %s", transfer->server->label,
                      request->path, outcome);
    }
}

static bool run(struct http *http, struct transfer model, struct server *servers, size_t count,
                int *descriptor, const struct server **server, struct error *error)
{
    if (!load_curl(http, error))
        return false;
    const struct curl_functions *curl = &http->curl;
    model.curl = curl;
    model.bytes_in_flight = &http->bytes_in_flight;
    model.descriptor = -1;
    model.share = http->connections.share;
    model.multi = connections_borrow(&http->connections);
    struct transfer *transfers = model.multi ? calloc(count, sizeof *transfers) : NULL;
    if (!transfers) {
        curl->curl_multi_cleanup(model.multi);
        return fail_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        transfers[i] = model;
        transfers[i].server = &servers[i];
        servers[i].requests++;
        transfer_start(&transfers[i]);
    }
    struct transfer *winner = race(transfers, count);
    explain(transfers, count, winner, error);
    if (winner && descriptor) {
        *descriptor = winner->descriptor;
        *server = winner->server;
        winner->descriptor = -1;
    }
    for (size_t i = 0; i < count; i++) {
        transfer_deinit(&transfers[i]);
        servers[i].requests--;
    }
    connections_give_back(&http->connections, model.multi);
    const bool succeeded = winner != NULL;
    free(transfers);
    return succeeded;
}

bool http_get(struct http *http, struct server *servers, size_t count,
              const struct http_request *request, int *descriptor, const struct server **winner,
              struct error *error)
{
    return run(http, (struct transfer){.request = request, .upload = -1}, servers, count,
               descriptor, winner, error);
}

bool http_put(struct http *http, struct server *server, const struct http_request *request,
              int descriptor, uint64_t size, struct error *error)
{
    return run(http,
               (struct transfer){.request = request, .upload = descriptor, .upload_size = size},
               server, 1, NULL, NULL, error);
}
