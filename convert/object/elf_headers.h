/* What a debug file has to repeat of a linked ELF file, for debuggers to match the two. */
#pragma once

#include "convert/object/object.h"

enum { MAX_KEPT_HEADERS = 256, KEPT_NAME_SIZE = 128 };

struct kept_section {
    Elf64_Shdr header; /* all zeros for one that is not loaded */
    char name[KEPT_NAME_SIZE];
};

/* All zeros if they are not known. */
struct elf_headers {
    struct elf_kind kind;
    program_header_list segments;
    VECTOR(struct kept_section) sections; /* at their own indexes, up to the last that is loaded */
};

void elf_headers_deinit(struct elf_headers *headers);

/* Fills in zeroed ones, unless the object has none or too many. False if memory runs out. */
bool elf_headers_of_object(struct elf_headers *headers, const struct object *object);
