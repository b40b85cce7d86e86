#include "convert/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void error_set(struct error *error, enum error_kind kind, const char *format, ...)
{
    /* The arguments may point into the error being replaced. */
    struct error fresh = {.kind = kind};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    *error = fresh;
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
    error_set(error, kind_of_errno(number), "%s", strerror_r(number, reason, sizeof reason));
    error_prefix(error, context);
}

void error_prefix(struct error *error, const char *context)
{
    /* A very long path loses its beginning, so that the cause still fits. */
    const size_t room = ERROR_MESSAGE_SIZE / 2;
    const size_t cut = MAX(strlen(context), room) - room;
    error_set(error, error->kind, "%s%s: %s", cut ? "..." : "", context + cut, error->message);
}

const char *error_kind_name(enum error_kind kind)
{
    static const char *const names[ERROR_KIND_COUNT] = {"none",    "not_found",   "denied",
                                                        "damaged", "unreachable", "limit",
                                                        "system",  "crashed",     "busy"};
    return names[kind];
}
