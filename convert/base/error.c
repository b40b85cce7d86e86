#include "convert/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 2, 0))) static void set_message(struct error *error,
                                                              const char *format, va_list arguments)
{
    char message[ERROR_MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    memcpy(error->message, message, strlen(message) + 1);
}

static void append(struct error *error, const char *text)
{
    const size_t end = strlen(error->message);
    const size_t size = strnlen(text, sizeof error->message - 1 - end);
    memcpy(error->message + end, text, size);
    error->message[end + size] = 0;
}

static void join_message(struct error *error, const char *context, const char *cause)
{
    /* A very long path loses its beginning, so that the cause still fits. */
    const size_t room = ERROR_MESSAGE_SIZE / 2;
    const size_t cut = MAX(strlen(context), room) - room;
    error->message[0] = 0;
    if (cut)
        append(error, "...");
    append(error, context + cut);
    append(error, ": ");
    append(error, cause);
}

void error_set(struct error *error, enum error_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(error, format, arguments);
    va_end(arguments);
    error->kind = kind;
    error->number = 0;
}

void error_set_memory(struct error *error)
{
    error_set(error, ERROR_SYSTEM, "out of memory");
    error->number = ENOMEM;
}

void error_reword(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(error, format, arguments);
    va_end(arguments);
}

static enum error_kind kind_of_errno(int number)
{
    switch (number) {
    case ENOENT:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ESRCH:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
        return ERROR_DENIED;
    case EFBIG:
        return ERROR_LIMIT;
    default:
        return ERROR_SYSTEM;
    }
}

void error_set_errno(struct error *error, const char *format, ...)
{
    const int number = errno;
    char context[ERROR_MESSAGE_SIZE];
    char reason[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    join_message(error, context, strerror_r(number, reason, sizeof reason));
    error->kind = kind_of_errno(number);
    error->number = number;
}

void error_prefix(struct error *error, const char *context)
{
    char cause[ERROR_MESSAGE_SIZE];
    memcpy(cause, error->message, strlen(error->message) + 1);
    join_message(error, context, cause);
}

struct span error_bytes(const struct error *error)
{
    return (struct span){(const uint8_t *)error,
                         offsetof(struct error, message) + strlen(error->message) + 1};
}

bool error_of_bytes(struct span bytes, struct error *error)
{
    if (bytes.size)
        memcpy(error, bytes.data, MIN(bytes.size, sizeof *error));
    return bytes.size != 0;
}

const char *error_kind_name(enum error_kind kind)
{
    static const char *const names[ERROR_KIND_COUNT] = {
        "none",   "not_found", "denied", "damaged", "unreachable", "limit",
        "system", "crashed",   "busy",   "invalid", "ambiguous"};
    return names[kind];
}
