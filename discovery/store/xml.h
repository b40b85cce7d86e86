/* The replies of S3 and STS. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

/*
 * Copies the text of the first element called `name`. It is empty if there is none that fits. This
 * fails only for want of a library.
 */
bool xml_find(const char *document, const char *name, char *out, size_t size, struct error *error);
