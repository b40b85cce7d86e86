/* Zip archives in memory. All that one call unpacks counts against unpack_limit(). */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

/* Loads libarchive, for a process that will not be allowed to open it later. */
void zip_preload(void);

typedef bool zip_filter(struct span first_bytes);
typedef bool zip_visitor(void *context, const char *name, struct buffer *content,
                         struct error *error);

/* Visits each regular member that is not litter and whose first bytes pass the filter. */
bool zip_visit(struct span archive, zip_filter *filter, zip_visitor *visit, void *context,
               struct error *error);

/* Replaces `out` with the first member of this name. */
bool zip_extract(struct span archive, const char *name, struct buffer *out, struct error *error);
