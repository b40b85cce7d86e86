/* A report's JSON form, for people. */
#pragma once

#include "convert/base/buffer.h"

#include <jansson.h>

/* Appends "NAME: VALUE" as a line, with the values of all such lines in one column. */
void append_field(struct buffer *out, const char *name, const char *value);

void append_report(struct buffer *out, const json_t *report);
