/* Changes to the section table of an ELF file in memory, for tools that judge a file by it. */
#pragma once

#include "convert/base/buffer.h"

/* Its bytes, which are none if it is missing. */
struct span find_section(struct buffer *file, const char *name);

/* Each of the rest is false if the table is damaged or has 65,280 entries or more. */

/* Adds the defined symbols of a table of the same build to the file's own, which are all local. */
bool add_symbols(struct buffer *file, struct span symbols, struct span names);
bool add_empty_section(struct buffer *file, const char *name);
