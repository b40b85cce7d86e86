/* What the start of a 64-bit ELF file says, which a core keeps for each module. */
#pragma once

#include "convert/base/build_id.h"
#include "convert/base/cursor.h"

#include <elf.h>

enum { HEADER_PAGE_SIZE = 4096, MAX_PAGE_SEGMENTS = HEADER_PAGE_SIZE / sizeof(Elf64_Phdr) };

/* Addresses count from the module's start. */
struct headers {
    Elf64_Phdr segments[MAX_PAGE_SEGMENTS];
    size_t count;
    uint64_t base;          /* where the module's start is linked */
    uint64_t file_end, end; /* of the bytes that come from the file, and of all */
    uint64_t entry, dynamic, dynamic_size;
    uint64_t digest; /* of the segments' places and the notes, which stripping leaves; never 0 */
};

/* False unless the page begins a file that can be loaded. */
bool headers_read(struct headers *headers, struct span page);

/* Whether a mapping at this distance from the module's start is where the loader would put it. */
bool headers_allow_mapping(const struct headers *headers, uint64_t distance, uint64_t offset);

bool has_elf_magic(struct span bytes);
Elf64_Phdr read_segment_header(struct cursor *cursor);
