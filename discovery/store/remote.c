#include "discovery/store/remote.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/store/address.h"
#include "discovery/store/refusal.h"

#include <poll.h>
#include <strings.h>

#define S3_SCHEME "s3://"

/* The store only saves work, so it is given little time before other sources are tried. */
enum { STALL_SECONDS = 5, FETCH_SECONDS = 120, UPLOAD_STALL_SECONDS = 60 };

/* Before each try, a writer waits for a store whose back-off ends within WRITER_WAIT_SECONDS. */
enum { WRITER_TRIES = 3, WRITER_WAIT_SECONDS = 30, POLL_MILLISECONDS = 100 };

enum { HTTP_UNAUTHORIZED = 401, HTTP_FORBIDDEN = 403, HTTP_METHOD_NOT_ALLOWED = 405 };

static bool choose_region(struct remote *remote, const struct profile *profile, bool is_s3,
                          struct error *error)
{
    const char *region = aws_variable("AWS_REGION") ?: aws_variable("AWS_DEFAULT_REGION");
    const char *source = region ? "the environment" : profile_source(profile, "region")->path;
    if (!region)
        region = profile_setting(profile, "region") ?: "us-east-1";
    return (format_array(remote->region, "%s", region) && (!is_s3 || aws_is_region(region))) ||
           fail(error, ERROR_DAMAGED,
                "--remote: %s: its region is not one word like eu-west-1: correct it, or set "
                "AWS_REGION",
                source);
}

static bool has_own_credentials(const char *url)
{
    return strchr(url, '?') || memchr(url, '@', url_origin_size(url));
}

bool remote_init(struct remote *remote, const char *url, uint64_t max_download, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer expanded = {0};
    CLEANUP(buffer_deinit) struct buffer encoded = {0};
    if (!strstr(url, "://"))
        return fail(error, ERROR_DAMAGED,
                    "--remote needs a URL that starts with s3://, https://, http:// or file://");
    const bool is_s3 = strncasecmp(url, S3_SCHEME, strlen(S3_SCHEME)) == 0;
    const bool is_http = strncasecmp(url, "http", strlen("http")) == 0;
    CLEANUP(profile_deinit) struct profile profile = {0};
    struct endpoints endpoints = {0};
    if (is_s3 && !profile_init(&profile, error))
        return fail_in(error, "--remote");
    if (!choose_region(remote, &profile, is_s3, error))
        return false;
    if (is_s3) {
        if (!endpoints_find(&endpoints, &profile, remote->region, error))
            return fail_in(error, "--remote");
        /* Every S3-compatible store takes a path-style URL. */
        buffer_printf(&expanded, "%s%s", endpoints.store.url, url + strlen(S3_SCHEME));
        url = buffer_string(&expanded);
    }
    /* A web server gets no keys that were merely lying about. */
    remote->wants_keys =
        !has_own_credentials(url) && (is_s3 || (is_http && keys_are_in_environment()));
    if (is_s3 || remote->wants_keys) {
        aws_append_url(&encoded, url);
        url = buffer_string(&encoded);
    }
    remote->is_configured = true;
    remote->is_s3 = is_s3;
    keyring_init(&remote->keyring, &endpoints);
    pthread_mutex_init(&remote->lock, NULL);
    if (remote->wants_keys)
        format_array(remote->notes.keys, "not needed yet");
    remote->policy = (struct http_policy){.stall_limit = STALL_SECONDS,
                                          .fallback_limit = STALL_SECONDS,
                                          .time_limit = FETCH_SECONDS,
                                          .size_limit = max_download,
                                          .retries = 1,
                                          .hides_misses = true};
    return server_init(&remote->server, text_of(url), error) || fail_in(error, "--remote");
}

void remote_deinit(struct remote *remote)
{
    server_deinit(&remote->server);
}

struct remote_notes remote_notes(struct remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    const struct remote_notes notes = remote->notes;
    pthread_mutex_unlock(&remote->lock);
    return notes;
}

/* The caller holds the lock. */
static void set_note(struct remote *remote, char *note, const char *text, bool is_trouble)
{
    if (is_trouble && remote->log && strcmp(note, text) != 0)
        remote->log("%s: %s", remote->server.label, text);
    format_into(note, ERROR_MESSAGE_SIZE, "%s", text);
}

static void note_keys(struct remote *remote, const struct keys *keys, const struct error *failure)
{
    char text[ERROR_MESSAGE_SIZE] = "no keys were found, so requests go unsigned: set "
                                    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";
    const bool has_failed = failure->kind != ERROR_NONE;
    if (has_failed)
        format_array(text, "%s", failure->message);
    else if (keys->source)
        format_array(text, "from %s", keys->source);
    pthread_mutex_lock(&remote->lock);
    set_note(remote, remote->notes.keys, text, has_failed || !keys->source);
    pthread_mutex_unlock(&remote->lock);
}

/* One request, with the keys of its moment. */
struct exchange {
    struct remote *remote;
    struct http_policy policy;
    struct http_request request;
    struct keys keys;
    char signature[REGION_SIZE + sizeof "aws:amz::s3"];
    struct s3_attempt attempt;
    bool was_refused;
};

static void explain_refusal(void *context, const struct http_refusal *refusal, struct error *error)
{
    struct exchange *exchange = context;
    struct remote *remote = exchange->remote;
    exchange->was_refused = true;
    /* The reply to a probe has no body. The upload that follows it learns the reason. */
    if (exchange->request.is_probe && refusal->status == HTTP_FORBIDDEN)
        error->kind = ERROR_NOT_FOUND;
    const enum s3_fault fault = s3_explain(refusal, &exchange->attempt, error);
    if (fault == S3_KEY)
        keyring_doubt(&remote->keyring);
    pthread_mutex_lock(&remote->lock);
    if (fault != S3_NONE) {
        set_note(remote, remote->notes.refusal, error->message, true);
        remote->is_upload_refused = exchange->attempt.is_upload;
    } else if (error->kind == ERROR_NOT_FOUND && !exchange->request.is_probe &&
               !remote->is_upload_refused) {
        remote->notes.refusal[0] = 0;
    }
    pthread_mutex_unlock(&remote->lock);
    /* A writer that may not read sends all that it has. */
    const bool may_not_read = refusal->status == HTTP_UNAUTHORIZED ||
                              refusal->status == HTTP_FORBIDDEN ||
                              refusal->status == HTTP_METHOD_NOT_ALLOWED;
    if (exchange->request.is_for_writer && may_not_read)
        error->kind = ERROR_NOT_FOUND;
}

static bool add_signature(struct exchange *exchange)
{
    struct http_policy *policy = &exchange->policy;
    const struct keys *keys = &exchange->keys;
    format_array(exchange->signature, "aws:amz:%s:s3", exchange->remote->region);
    policy->signature = exchange->signature;
    policy->key = keys->id;
    policy->secret = keys->secret;
    CLEANUP(buffer_deinit) struct buffer token = {0};
    buffer_printf(&token, "x-amz-security-token: %s", keys->token);
    /* S3 wants this header, and libcurl adds it by itself only from version 8. */
    return string_list_add(&policy->headers, text_of("x-amz-content-sha256: UNSIGNED-PAYLOAD")) &&
           (!keys->token[0] || string_list_add(&policy->headers, buffer_text(&token)));
}

static bool exchange_init(struct exchange *exchange, const struct remote_query *query,
                          struct error *error)
{
    struct remote *remote = query->remote;
    *exchange = (struct exchange){.remote = remote,
                                  .policy = remote->policy,
                                  .request = query->request,
                                  .attempt.region = remote->region};
    exchange->request.policy = &exchange->policy;
    exchange->request.explain = explain_refusal;
    exchange->request.explain_context = exchange;
    if (!remote->wants_keys)
        return true;
    struct keys *keys = &exchange->keys;
    struct error failure;
    const bool may_ask = keyring_get(&remote->keyring, remote->region, keys, &failure);
    note_keys(remote, keys, &failure);
    if (!may_ask) {
        error_set(error, failure.kind, "%s: %s", remote->server.label, failure.message);
        if (query->request.log) {
            append_escaped(query->request.log, text_of(error->message));
            buffer_printf(query->request.log, "\n");
        }
        return false;
    }
    exchange->attempt.key_source = keys->source;
    return !keys->source || add_signature(exchange) || fail_memory(error);
}

static void exchange_deinit(struct exchange *exchange)
{
    http_policy_deinit(&exchange->policy);
}

/* A success ends a refusal. A request that was held back after one is told of it. */
static bool exchange_conclude(const struct exchange *exchange, bool succeeded, struct error *error)
{
    struct remote *remote = exchange->remote;
    char *refusal = remote->notes.refusal;
    pthread_mutex_lock(&remote->lock);
    if (succeeded && (exchange->attempt.is_upload || !remote->is_upload_refused))
        refusal[0] = 0;
    if (!succeeded && !exchange->was_refused && refusal[0] && !strstr(error->message, refusal))
        error_reword(error, "%s; its last refusal was %s", error->message, refusal);
    pthread_mutex_unlock(&remote->lock);
    return succeeded;
}

bool remote_fetch(void *context, struct download *download, struct error *error)
{
    const struct remote_query *query = context;
    CLEANUP(exchange_deinit) struct exchange exchange;
    if (!exchange_init(&exchange, query, error))
        return false;
    exchange.request.has_fallback = !query->request.is_for_writer;
    /* `gsymfs serve` then says that it is still converting, where it would seem to stall. */
    if (!query->remote->is_s3 &&
        !string_list_add(&exchange.policy.headers, text_of("Prefer: respond-async")))
        return fail_memory(error);
    const struct server *winner = NULL;
    format_array(download->url, "%s/%s", query->remote->server.label, query->request.path);
    const bool is_fetched = http_get(query->http, &query->remote->server, 1, &exchange.request,
                                     &download->descriptor, &winner, error);
    return exchange_conclude(&exchange, is_fetched, error);
}

/* A store that is silent is not waited for, and neither is a long rest. */
static bool is_in_short_rest(struct remote *remote, double deadline)
{
    const struct server_health health = server_health(&remote->server);
    return !health.silences && clock_seconds() < health.retry_at && health.retry_at <= deadline;
}

/* False if the hooks call the request off. */
static bool wait_out_rest(const struct remote_query *query, double deadline, struct error *error)
{
    while (wait_goes_on(query->request.hooks, 0, 0)) {
        if (!is_in_short_rest(query->remote, deadline))
            return true;
        poll(NULL, 0, POLL_MILLISECONDS);
    }
    return fail(error, ERROR_UNREACHABLE, "%s: not waited for", query->remote->server.label);
}

bool remote_fetch_for_writer(struct remote_query query, struct download *download,
                             struct error *error)
{
    const double deadline = clock_seconds() + WRITER_WAIT_SECONDS;
    query.request.is_for_writer = true;
    for (uint32_t tries = 0; tries < WRITER_TRIES && wait_out_rest(&query, deadline, error);
         tries++) {
        if (remote_fetch(&query, download, error) || error->kind == ERROR_NOT_FOUND ||
            error->kind == ERROR_DAMAGED || error->kind == ERROR_LIMIT)
            return true;
        if (!is_in_short_rest(query.remote, deadline))
            break;
    }
    return false;
}

bool remote_has(const struct remote_query *query)
{
    struct error ignored;
    CLEANUP(exchange_deinit) struct exchange exchange;
    if (!exchange_init(&exchange, query, &ignored))
        return false;
    exchange.request.is_probe = true;
    return http_get(query->http, &query->remote->server, 1, &exchange.request, NULL, NULL,
                    &ignored);
}

static bool upload_once(const struct remote_query *query, int descriptor, uint64_t size,
                        struct error *error)
{
    CLEANUP(exchange_deinit) struct exchange exchange;
    if (!exchange_init(&exchange, query, error))
        return false;
    exchange.policy.stall_limit = UPLOAD_STALL_SECONDS;
    exchange.policy.time_limit = 0;
    exchange.attempt.is_upload = true;
    const bool is_sent =
        http_put(query->http, &query->remote->server, &exchange.request, descriptor, size, error);
    if (is_sent)
        server_end_file_rest(&query->remote->server, query->request.path);
    return exchange_conclude(&exchange, is_sent, error);
}

bool remote_upload(const struct remote_query *query, int descriptor, uint64_t size,
                   struct error *error)
{
    for (uint32_t tries = 0; tries < WRITER_TRIES; tries++) {
        if (!wait_out_rest(query, clock_seconds() + WRITER_WAIT_SECONDS, error))
            return false;
        if (upload_once(query, descriptor, size, error))
            return true;
    }
    return false;
}
