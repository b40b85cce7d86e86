/* Failures carry a kind, for programs, and a sentence, for people. */
#pragma once

#include "convert/base/common.h"

enum error_kind {
    ERROR_NONE,
    ERROR_NOT_FOUND,   /* nothing usable exists */
    ERROR_DENIED,      /* the caller may not read it */
    ERROR_DAMAGED,     /* it is malformed, or not what it should be */
    ERROR_UNREACHABLE, /* a server did not give an answer */
    ERROR_LIMIT,       /* it is past a stated limit */
    ERROR_SYSTEM,      /* the system refused memory, a descriptor or a write */
    ERROR_CRASHED,     /* a worker died or ran out of time */
    ERROR_BUSY,        /* a queue is full, or another process holds the resource */
    ERROR_INVALID,     /* a flag, an argument or a question cannot be right */
    ERROR_AMBIGUOUS,   /* a name or an ID stands for several things */
    ERROR_KIND_COUNT
};

enum { ERROR_MESSAGE_SIZE = 1024 };

struct error {
    enum error_kind kind;
    int number; /* the errno behind it, or 0; ENOMEM whenever memory ran out */
    char message[ERROR_MESSAGE_SIZE];
};

/* The arguments may point into the error being replaced. Its number becomes 0. */
void error_set(struct error *error, enum error_kind kind, const char *format, ...) PRINTF_LIKE(3);

/* Appends the description of errno to the message, and takes the kind from it. */
void error_set_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2);

void error_set_memory(struct error *error);

/* Replaces the message as error_set does, but keeps the kind and the number. */
void error_reword(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts "CONTEXT: " in front of the message, and keeps the kind and the number. */
void error_prefix(struct error *error, const char *context);

/* An error as few bytes, which point into it, and back. False, changing nothing, if there are none.
 */
struct span error_bytes(const struct error *error);
bool error_of_bytes(struct span bytes, struct error *error);

/* A lowercase identifier, as used in JSON and metrics. */
const char *error_kind_name(enum error_kind kind);

/* Whether a later try may not meet it. A worker is often killed for want of memory. */
static inline bool is_passing(enum error_kind kind)
{
    return kind == ERROR_UNREACHABLE || kind == ERROR_SYSTEM || kind == ERROR_BUSY ||
           kind == ERROR_CRASHED;
}

/* For work that goes on without something, and is to tell why it is incomplete for now. */
static inline void keep_if_passing(struct error *trouble, const struct error *error)
{
    if (is_passing(error->kind))
        *trouble = *error;
}

/* Each of these fills in the error and is false, for use as `return fail(...)`. */
#define fail(...) (error_set(__VA_ARGS__), error_result())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), error_result())
#define fail_memory(error) (error_set_memory(error), error_result())
#define fail_in(error, context) (error_prefix(error, context), error_result())

static inline bool error_result(void)
{
    return false;
}
