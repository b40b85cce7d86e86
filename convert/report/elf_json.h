/* An image's ELF headers in a report. Each is one string of hex numbers, to keep reports short. */
#pragma once

#include "convert/object/elf_headers.h"

#include <jansson.h>

json_t *elf_headers_to_json(const struct elf_headers *headers);

/* Fills in zeroed ones, and leaves them so unless all is well formed. */
void elf_headers_from_json(struct elf_headers *headers, const json_t *json);
