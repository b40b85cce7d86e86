/* The replies of S3 and STS. */
#pragma once

#include "convert/base/buffer.h"

/* Copies the text of the first element called `name`. It is empty if there is none that fits. */
void xml_find(const char *document, const char *name, char *out, size_t size);
