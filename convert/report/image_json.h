/* An image's record as members of a report, which is how caches and stores keep it. */
#pragma once

#include "convert/object/image.h"

#include <jansson.h>

/* Sets the members for what is known, and leaves the others. */
void image_to_json(const struct image *image, json_t *report);

/* Fills in a zeroed image from any JSON, or NULL. What is missing or malformed stays unknown. */
void image_from_json(struct image *image, const json_t *report);

/* The same from the text of one. */
void image_from_text(struct image *image, const char *report);
