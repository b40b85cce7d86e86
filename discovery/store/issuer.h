/* Asks a program or an endpoint for keys, within limits of time and size. Errors quote neither. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

/* Runs a shell command, and gives what it printed. */
bool issuer_run(const char *command, struct buffer *out, struct error *error);

struct issuer_request {
    const char *url;
    const char *form;   /* to post, or NULL */
    const char *header; /* or NULL */
    bool is_direct;     /* no proxy may see it */
};

/* `out` gets the body of a refusal too. Redirects are not followed. */
bool issuer_ask(const struct issuer_request *request, struct buffer *out, struct error *error);
