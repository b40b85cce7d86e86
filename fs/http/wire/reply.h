/* What is to be sent for a request. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

enum http_status {
    HTTP_OK = 200,
    HTTP_ACCEPTED = 202,
    HTTP_PARTIAL = 206,
    HTTP_NOT_MODIFIED = 304,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_NOT_ACCEPTABLE = 406,
    HTTP_CONFLICT = 409,
    HTTP_TOO_LARGE = 413,
    HTTP_WRONG_TYPE = 415,
    HTTP_OUTSIDE_FILE = 416,
    HTTP_UNUSABLE = 422,
    HTTP_TOO_MANY = 429,
    HTTP_UNAVAILABLE = 503,
    HTTP_STATUS_END
};

#define TYPE_BYTES "application/octet-stream"
#define TYPE_JSON "application/json"
#define TYPE_JSON_LINES "application/x-ndjson"
#define TYPE_TEXT "text/plain; charset=utf-8"

enum continuation { BODY_GOES_ON, BODY_ENDS, BODY_BREAKS };

struct http_reply {
    enum http_status status; /* 0 until there is a reply */
    struct buffer headers;   /* a name, a value, and so on, each ended by NUL */
    struct buffer body;

    int file; /* unless -1, a part of it is the body. The reply closes it. */
    uint64_t offset, size;

    /* Unless NULL, the body is only the first block, and this appends the next. */
    enum continuation (*append_more)(void *state, struct buffer *body);
};

#define NO_REPLY ((struct http_reply){.file = -1})

void reply_deinit(struct http_reply *reply);

/* Sets the status and the type, and keeps what has been added. */
void reply_begin(struct http_reply *reply, enum http_status status, const char *type);

/* What is not printable ASCII in the value is written \xNN. */
void reply_add_header(struct http_reply *reply, const char *name, const char *value);
void reply_add_number(struct http_reply *reply, const char *name, uint64_t value);

/* For a fault of the request itself, or of this server. */
enum http_status status_of(enum error_kind kind);

/* These two replace the reply with a JSON error. */
void reply_refuse(struct http_reply *reply, enum http_status status, enum error_kind kind,
                  const char *format, ...) PRINTF_LIKE(4);
void reply_fail(struct http_reply *reply, const struct error *error);
