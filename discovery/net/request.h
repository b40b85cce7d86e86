/* What is asked of a server, and on what terms. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"
#include "convert/base/vector.h"
#include "convert/base/waiting.h"

/* How a group of servers is spoken to. Times are in seconds, and 0 is no limit. */
struct http_policy {
    double stall_limit;
    double fallback_limit; /* on a stall, for a request with a fallback */
    double time_limit;
    uint64_t size_limit; /* on decoded bytes */
    uint32_t retries;
    bool hides_misses;     /* 403 may only mean that the file is missing, as on S3 */
    string_list headers;   /* these and the signature go to a server's own host only */
    const char *signature; /* libcurl's CURLOPT_AWS_SIGV4, or NULL */
    const char *key, *secret;
};

void http_policy_deinit(struct http_policy *policy);

/* A final reply that is no success. */
struct http_refusal {
    long status;
    const char *body;   /* its start */
    const char *region; /* S3's header x-amz-bucket-region, or NULL */
};

struct http_request {
    const struct http_policy *policy;
    const char *path;   /* below each server's URL */
    const char *folder; /* where the download's nameless file is made; NULL for a private place */
    bool has_fallback;  /* something can be served without it */
    bool is_probe;      /* only whether the file exists is asked */
    bool is_for_writer; /* a file that rests is asked for too, and an empty one is ERROR_DAMAGED */
    const struct wait_hooks *hooks;
    struct buffer *log; /* gets a line for each server */

    /* Judges a finished download. A refusal is a passing failure of that server, or with
     * ERROR_NOT_FOUND a miss. May be NULL. */
    bool (*check)(void *context, int descriptor, struct error *refusal);
    void *check_context;

    /* May reword the error of a refusal. ERROR_NOT_FOUND makes it a miss. May be NULL. */
    void (*explain)(void *context, const struct http_refusal *refusal, struct error *error);
    void *explain_context;
};
