/* The syntax of AWS's config and credentials files: botocore's, with comments after values too. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

#include <jansson.h>

/*
 * An object of the sections by their titles, in order, or NULL on failure. A section is an object
 * of settings by their names in lowercase. A setting is a string, with a line break wherever it was
 * continued, or an object of the strings nested under it. Errors give the line, and never quote it.
 */
json_t *ini_parse(struct text text, struct error *error);

/* A section's title, such as `profile "my name"`. */
struct ini_title {
    struct text whole;
    struct text kind; /* the first word, or empty if there is only one */
    struct text name; /* the rest, as it is written */
};

/* None of the parts has blanks at its ends. */
struct ini_title ini_split_title(const char *title);

/* Whether it spells `name`, with quotes and backslashes read as a shell reads them. */
bool ini_spells(struct text written, const char *name);
