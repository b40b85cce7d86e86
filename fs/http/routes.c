#include "fs/http/routes.h"

#include "fs/http/files.h"
#include "fs/http/lookup.h"
#include "fs/http/lookup_request.h"
#include "fs/http/symbolize.h"
#include "fs/http/upload.h"
#include "fs/resolve/wishes/status.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

static void answer_health(struct api *api, struct exchange *exchange, const struct target *target)
{
    (void)target;
    if (api->server.is_stopping) {
        reply_refuse(&exchange->reply, HTTP_UNAVAILABLE, ERROR_SYSTEM, "gsymfs is stopping");
        return;
    }
    reply_begin(&exchange->reply, HTTP_OK, TYPE_TEXT);
    buffer_printf(&exchange->reply.body, "ok\n");
}

static void answer_metrics(struct api *api, struct exchange *exchange, const struct target *target)
{
    const struct http_server *server = &api->server;
    struct buffer *out = &exchange->reply.body;
    (void)target;
    reply_begin(&exchange->reply, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
    describe_metrics(api->resolver, true, out);
    add_metric(out, "http_connections", "Connections that count against --max-connections.",
               server->places.count);
    add_metric(out, "http_open_bytes", "The memory of the results that are kept open.",
               api->shelf.bytes);
    add_metric_heading(out, "http_replies_total", "Replies, by their status.");
    for (uint32_t status = 0; status < HTTP_STATUS_END; status++)
        if (server->replies[status])
            buffer_printf(out, "gsymfs_http_replies_total{status=\"%u\"} %" PRIu64 "\n", status,
                          (uint64_t)server->replies[status]);
}

static void answer_misses(struct api *api, struct exchange *exchange, const struct target *target)
{
    (void)target;
    reply_begin(&exchange->reply, HTTP_OK, TYPE_TEXT);
    misses_describe(&api->resolver->misses, &exchange->reply.body);
}

struct route {
    void (*answer)(struct api *api, struct exchange *exchange, const struct target *target);
    enum right right;
    bool is_never_busy;
    uint64_t longest_body; /* 0 for a GET. --max-body bounds it too. */
    void (*begin)(struct api *api, struct exchange *exchange); /* may be NULL */
};

static const struct route routes[TARGET_KIND_COUNT] = {
    [TARGET_NONE] = {NULL, RIGHT_TO_READ, .longest_body = 0},
    [TARGET_FILE] = {answer_file, RIGHT_TO_READ, .longest_body = 0},
    [TARGET_STORED] = {answer_stored, RIGHT_TO_READ, .longest_body = 0},
    [TARGET_DEBUGINFOD] = {answer_debuginfod, RIGHT_TO_READ, .is_never_busy = true},
    [TARGET_LOOKUP] = {answer_lookup, RIGHT_TO_READ, .longest_body = MAX_LOOKUP_SIZE},
    [TARGET_SYMBOLIZE] = {answer_symbolize, RIGHT_TO_READ, .longest_body = UINT64_MAX},
    [TARGET_UPLOAD] = {answer_upload, RIGHT_TO_UPLOAD, .longest_body = UINT64_MAX,
                       .begin = begin_upload},
    [TARGET_HEALTH] = {answer_health, RIGHT_NONE, .is_never_busy = true},
    [TARGET_METRICS] = {answer_metrics, RIGHT_TO_READ, .is_never_busy = true},
    [TARGET_MISSES] = {answer_misses, RIGHT_TO_READ, .longest_body = 0},
};

/* In each of the next three, if it is false the exchange has its reply. */
static bool check_method(const struct route *route, struct exchange *exchange)
{
    const char *method = exchange->method;
    const char *allowed = route->longest_body ? "POST" : "GET, HEAD";
    if (route->longest_body ? strcmp(method, "POST") == 0
                            : strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0)
        return true;
    reply_refuse(&exchange->reply, HTTP_WRONG_METHOD, ERROR_INVALID, "this URL takes %s, not %.20s",
                 allowed, method);
    reply_add_header(&exchange->reply, "Allow", allowed);
    return false;
}

static bool check_room(const struct api *api, const struct route *route, struct exchange *exchange)
{
    if (!exchange->is_excess || route->is_never_busy)
        return true;
    reply_refuse(&exchange->reply, HTTP_TOO_MANY, ERROR_BUSY,
                 "the server has its limit of %u connections (see --max-connections)",
                 api->server.places.limit);
    return false;
}

/* Either would be taken for a damaged file, or for a log with no frames. */
static bool check_wrapping(struct exchange *exchange)
{
    const char *type = exchange_header(exchange, "Content-Type") ?: "";
    const char *encoding = exchange_header(exchange, "Content-Encoding") ?: "identity";
    if (strncasecmp(type, "multipart/", strlen("multipart/")) != 0 &&
        strcasecmp(encoding, "identity") == 0)
        return true;
    reply_refuse(&exchange->reply, HTTP_WRONG_TYPE, ERROR_INVALID,
                 "the body must be the file itself, with no form and no Content-Encoding, as from "
                 "`curl --data-binary @FILE`");
    return false;
}

static void begin(void *context, struct exchange *exchange)
{
    struct api *api = context;
    const struct target target = target_parse(exchange->path);
    const struct route *route = &routes[target.kind];
    if (!guard_admits(&api->guard, exchange, route->right))
        return;
    if (target.kind == TARGET_NONE) {
        reply_refuse(&exchange->reply, HTTP_NOT_FOUND, ERROR_NOT_FOUND, "%s", target.hint);
        return;
    }
    if (!check_method(route, exchange) || !check_room(api, route, exchange) ||
        (route->longest_body && !check_wrapping(exchange)))
        return;
    exchange->body.limit = MIN(route->longest_body, max_body(api));
    if (route->begin)
        route->begin(api, exchange);
}

static void answer(void *context, struct exchange *exchange)
{
    struct api *api = context;
    const struct target target = target_parse(exchange->path);
    const double max_wait = api->settings->max_wait;
    exchange->deadline = max_wait > 0 ? exchange->began + max_wait : INFINITY;
    routes[target.kind].answer(api, exchange, &target);
}

static void tidy(void *context)
{
    shelf_tidy(&((struct api *)context)->shelf);
}

struct router router_for(struct api *api)
{
    return (struct router){api, begin, answer, tidy};
}
