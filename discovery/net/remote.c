#include "discovery/net/remote.h"

#include "convert/base/text.h"

#include <strings.h>

#define S3_SCHEME "s3://"

/* The store only saves work, so it is given little time before other sources are tried. */
enum { STALL_SECONDS = 5, FETCH_SECONDS = 120, UPLOAD_STALL_SECONDS = 60 };

static const char *first_setting(const char *name, const char *other, const char *fallback)
{
    const char *value = getenv(name);
    if ((!value || !value[0]) && other)
        value = getenv(other);
    return value && value[0] ? value : fallback;
}

static const char *region(void)
{
    return first_setting("AWS_REGION", "AWS_DEFAULT_REGION", "us-east-1");
}

/* s3://bucket/prefix becomes a path-style URL, which every S3-compatible store takes. */
static void expand_s3_url(const char *url, struct buffer *out)
{
    const char *endpoint = first_setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", NULL);
    if (endpoint)
        buffer_printf(out, "%s%s", endpoint, ends_with(endpoint, "/") ? "" : "/");
    else
        buffer_printf(out, "https://s3.%s.amazonaws.com/", region());
    buffer_printf(out, "%s", url + strlen(S3_SCHEME));
}

static bool add_signature(struct http_policy *policy, const char *key, const char *secret)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_printf(&text, "aws:amz:%s:s3", region());
    policy->signature = strdup(buffer_string(&text));
    policy->key = strdup(key);
    policy->secret = strdup(secret);
    const char *token = first_setting("AWS_SESSION_TOKEN", NULL, NULL);
    text.size = 0;
    buffer_printf(&text, "x-amz-security-token: %s", token ?: "");
    /* S3 wants this header, and libcurl adds it by itself only from version 8. */
    return policy->signature && policy->key && policy->secret &&
           string_list_add(&policy->headers, text_of("x-amz-content-sha256: UNSIGNED-PAYLOAD")) &&
           (!token || string_list_add(&policy->headers, buffer_text(&text)));
}

bool remote_init(struct remote *remote, const char *url, uint64_t max_download, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer expanded = {0};
    if (!strstr(url, "://"))
        return fail(error, ERROR_DAMAGED,
                    "--remote needs a URL that starts with s3://, https://, http:// or file://");
    if (strncasecmp(url, S3_SCHEME, strlen(S3_SCHEME)) == 0)
        expand_s3_url(url, &expanded);
    else
        buffer_printf(&expanded, "%s", url);
    remote->is_configured = true;
    remote->policy = (struct http_policy){.stall_limit = STALL_SECONDS,
                                          .fallback_limit = STALL_SECONDS,
                                          .time_limit = FETCH_SECONDS,
                                          .size_limit = max_download,
                                          .hides_misses = true,
                                          .retries = 1};
    if (!server_init(&remote->server, text_of(buffer_string(&expanded)), error))
        return fail_in(error, "--remote");
    const char *key = first_setting("AWS_ACCESS_KEY_ID", NULL, NULL);
    const char *secret = first_setting("AWS_SECRET_ACCESS_KEY", NULL, NULL);
    const bool has_own_credentials =
        remote->server.query[0] || strcmp(remote->server.base, remote->server.label) != 0;
    return !key || !secret || has_own_credentials || add_signature(&remote->policy, key, secret) ||
           fail_memory(error);
}

void remote_deinit(struct remote *remote)
{
    server_deinit(&remote->server);
    http_policy_deinit(&remote->policy);
}

bool remote_fetch(void *context, struct download *download, struct error *error)
{
    const struct remote_query *query = context;
    struct http_request request = query->request;
    request.policy = &query->remote->policy;
    request.has_fallback = true;
    const struct server *winner = NULL;
    format_array(download->url, "%s/%s", query->remote->server.label, request.path);
    return http_get(query->http, &query->remote->server, 1, &request, &download->descriptor,
                    &winner, error);
}

bool remote_has(const struct remote_query *query)
{
    struct http_request request = query->request;
    struct error ignored;
    request.policy = &query->remote->policy;
    request.is_probe = true;
    return http_get(query->http, &query->remote->server, 1, &request, NULL, NULL, &ignored);
}

bool remote_upload(const struct remote_query *query, int descriptor, uint64_t size,
                   struct error *error)
{
    struct http_policy policy = query->remote->policy;
    policy.stall_limit = UPLOAD_STALL_SECONDS;
    policy.time_limit = 0;
    struct http_request request = query->request;
    request.policy = &policy;
    return http_put(query->http, &query->remote->server, &request, descriptor, size, error);
}
