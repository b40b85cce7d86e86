#include "fs/http/wire/reply.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/report/json.h"

#include <inttypes.h>
#include <stdarg.h>

void reply_deinit(struct http_reply *reply)
{
    buffer_deinit(&reply->headers);
    buffer_deinit(&reply->body);
    close_descriptor(&reply->file);
    *reply = NO_REPLY;
}

void reply_begin(struct http_reply *reply, enum http_status status, const char *type)
{
    reply->status = status;
    reply_add_header(reply, "Content-Type", type);
    reply_add_header(reply, "X-Content-Type-Options", "nosniff");
    if (status >= HTTP_BAD_REQUEST)
        reply_add_header(reply, "Cache-Control", "no-store");
    if (status == HTTP_TOO_MANY)
        reply_add_number(reply, "Retry-After", 1);
}

void reply_add_header(struct http_reply *reply, const char *name, const char *value)
{
    buffer_append(&reply->headers, name, strlen(name) + 1);
    for (const uint8_t *letter = (const uint8_t *)value; *letter; letter++) {
        if (*letter >= ' ' && *letter <= '~')
            buffer_byte(&reply->headers, *letter);
        else
            buffer_printf(&reply->headers, "\\x%02x", *letter);
    }
    buffer_byte(&reply->headers, 0);
}

void reply_add_number(struct http_reply *reply, const char *name, uint64_t value)
{
    char digits[sizeof "18446744073709551615"];
    format_array(digits, "%" PRIu64, value);
    reply_add_header(reply, name, digits);
}

enum http_status status_of(enum error_kind kind)
{
    switch (kind) {
    case ERROR_NOT_FOUND:
        return HTTP_NOT_FOUND;
    case ERROR_INVALID:
        return HTTP_BAD_REQUEST;
    case ERROR_AMBIGUOUS:
        return HTTP_CONFLICT;
    case ERROR_LIMIT:
        return HTTP_TOO_LARGE;
    case ERROR_BUSY:
        return HTTP_TOO_MANY;
    default:
        return is_passing(kind) ? HTTP_UNAVAILABLE : HTTP_UNUSABLE;
    }
}

void reply_refuse(struct http_reply *reply, enum http_status status, enum error_kind kind,
                  const char *format, ...)
{
    char message[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_auto_t *json = json_of_error(kind, message);
    CLEANUP(free_string) char *text = json_dumps(json, JSON_ENSURE_ASCII);
    reply_deinit(reply);
    reply_begin(reply, status, TYPE_JSON);
    buffer_printf(&reply->body, "%s\n", text ?: "{}");
}

void reply_fail(struct http_reply *reply, const struct error *error)
{
    reply_refuse(reply, status_of(error->kind), error->kind, "%s", error->message);
}
