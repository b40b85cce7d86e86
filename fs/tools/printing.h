/* What commands print besides their answers. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/vector.h"
#include "convert/report/json.h"

#include <stdio.h>

/* To standard error, escaping what a terminal would obey. */
void print_complaint(const char *message);

/* The same, unless there is a list to keep it in. That takes the first few hundred. */
void keep_or_print_complaint(string_list *kept, const char *message);

/* Prints a line of JSON. */
void print_json(const json_t *json);

/* Prints text that is already escaped. */
void print_buffer(struct buffer *text, FILE *out);
