#include "discovery/store/refusal.h"

#include "convert/base/text.h"
#include "discovery/store/address.h"
#include "discovery/store/xml.h"

enum { WORD_SIZE = 64, HTTP_MOVED = 301, HTTP_BAD_REQUEST = 400 };

#define WRONG_REGION "the region is wrong: set AWS_REGION to the bucket's"
#define WRONG_TOKEN "the key's session token is wrong or missing: check AWS_SESSION_TOKEN"

static const struct meaning {
    const char *code;
    enum s3_fault fault;
    const char *advice;
} meanings[] = {
    {"InvalidAccessKeyId", S3_KEY, "the key is unknown to the store: check AWS_ACCESS_KEY_ID"},
    {"SignatureDoesNotMatch", S3_KEY, "the key's secret is wrong: check AWS_SECRET_ACCESS_KEY"},
    {"ExpiredToken", S3_KEY, "the key has expired: renew it, or use a source that does"},
    {"TokenRefreshRequired", S3_KEY, WRONG_TOKEN},
    {"InvalidToken", S3_KEY, WRONG_TOKEN},
    {"NoSuchBucket", S3_SETUP, "the bucket does not exist: check --remote and AWS_ENDPOINT_URL"},
    {"InvalidBucketName", S3_SETUP, "the bucket's name is not valid: check --remote"},
    {"AllAccessDisabled", S3_SETUP, "the bucket is closed to everyone: check --remote"},
    {"PermanentRedirect", S3_SETUP, WRONG_REGION},
    {"IllegalLocationConstraintException", S3_SETUP, WRONG_REGION},
    {"InvalidRegion", S3_SETUP, WRONG_REGION},
    {"RequestTimeTooSkewed", S3_SETUP, "this machine's clock is wrong: set it"},
};

static enum s3_fault explain_denial(const struct s3_attempt *attempt, struct buffer *out)
{
    if (!attempt->key_source)
        buffer_printf(
            out, "there is no key, and the file is missing or needs one: set AWS_ACCESS_KEY_ID and "
                 "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE");
    else if (attempt->is_upload)
        buffer_printf(out, "the key may not write there: allow it s3:PutObject");
    else
        buffer_printf(out, "the file is missing and the key may not list the bucket, or it may "
                           "not read: allow it s3:ListBucket and s3:GetObject");
    if (attempt->key_source && !attempt->is_upload)
        return S3_MAYBE_MISSING;
    return attempt->key_source ? S3_SETUP : S3_KEY;
}

static enum s3_fault explain_code(const char *code, const struct s3_attempt *attempt,
                                  struct buffer *out)
{
    if (strcmp(code, "AccessDenied") == 0)
        return explain_denial(attempt, out);
    for (const struct meaning *row = meanings; row < meanings + COUNT_OF(meanings); row++) {
        if (strcmp(code, row->code) != 0)
            continue;
        buffer_printf(out, "%s", row->advice);
        if (row->fault == S3_KEY && attempt->key_source)
            buffer_printf(out, " (the key is from %s)", attempt->key_source);
        return row->fault;
    }
    return S3_NONE;
}

enum s3_fault s3_explain(const struct http_refusal *refusal, const struct s3_attempt *attempt,
                         struct error *error)
{
    char code[WORD_SIZE], region[WORD_SIZE];
    if (!xml_find(refusal->body, "Code", code, sizeof code, error) ||
        !xml_find(refusal->body, "Region", region, sizeof region, error))
        return S3_SETUP;
    if (refusal->region)
        format_array(region, "%s", refusal->region);
    if (strcmp(code, "NoSuchKey") == 0)
        return S3_NONE;
    CLEANUP(buffer_deinit) struct buffer text = {0};
    buffer_printf(&text, "HTTP %ld%s", refusal->status, code[0] ? ", " : "");
    append_escaped(&text, text_of(code));
    /* Some stores take any region, and name their own in every reply. */
    const bool may_be_region = refusal->status == HTTP_MOVED || refusal->status == HTTP_BAD_REQUEST;
    CLEANUP(buffer_deinit) struct buffer advice = {0};
    enum s3_fault fault = explain_code(code, attempt, &advice);
    if (may_be_region && fault != S3_KEY && aws_is_region(region) &&
        strcmp(region, attempt->region) != 0) {
        buffer_printf(&text, ": the region is wrong, as the bucket is not in %s: set AWS_REGION=%s",
                      attempt->region, region);
        fault = S3_SETUP;
    } else if (fault != S3_NONE) {
        buffer_printf(&text, ": %s", buffer_string(&advice));
    }
    if (fault != S3_NONE)
        error_set(error, fault == S3_MAYBE_MISSING ? ERROR_NOT_FOUND : ERROR_UNREACHABLE, "%s",
                  buffer_string(&text));
    else if (code[0])
        error_reword(error, "%s", buffer_string(&text));
    return fault;
}
