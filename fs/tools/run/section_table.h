/* Changes to the section table of an ELF file in memory, for tools that judge a file by it. */
#pragma once

#include "convert/base/buffer.h"

/* Each is false, and changes nothing, if the table is damaged or has 65,280 entries or more. */

bool hide_symbol_table(struct buffer *file);
bool add_empty_section(struct buffer *file, const char *name);
