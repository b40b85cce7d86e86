/* URLs and variables as AWS's clients read them. Nothing here connects. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

/* The length of a URL's scheme, user, host and port. */
size_t url_origin_size(const char *url);

/* The variable's value, or NULL if it is unset or empty. */
const char *aws_variable(const char *name);

/* Whether it has a region's form, and so may be part of a host's name. */
bool aws_is_region(const char *region);

/* Appends text percent-encoded as a signature needs it, but for the characters in `kept`. */
void aws_append_encoded(struct buffer *out, struct text text, const char *kept);

/* Appends a URL with its path so encoded. An escape that it has already keeps its meaning. */
void aws_append_url(struct buffer *out, const char *url);

/* Appends the URL of the container's endpoint for keys, or nothing if no variable names one. */
bool aws_append_container_url(struct buffer *out, struct error *error);
