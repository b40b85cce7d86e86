/* What a refusal by S3 means, and what to set. */
#pragma once

#include "discovery/net/request.h"

enum s3_fault { S3_NONE, S3_KEY, S3_SETUP, S3_MAYBE_MISSING };

struct s3_attempt {
    const char *region;
    const char *key_source; /* NULL if it went unsigned */
    bool is_upload;
};

/* Rewords `error` if the refusal is S3's. It quotes only the code and the region. */
enum s3_fault s3_explain(const struct http_refusal *refusal, const struct s3_attempt *attempt,
                         struct error *error);
