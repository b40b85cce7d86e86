/* Finds the tables that Go's runtime keeps about its code, through runtime.moduledata. */
#pragma once

#include "convert/go/memory.h"

/* What differs between releases of Go. */
struct go_layout {
    uint32_t magic;
    uint8_t function_data_word; /* these two are places in moduledata */
    uint8_t text_map_word;
    uint8_t function_size; /* of runtime._func */
    uint8_t call_size;     /* of runtime.inlinedCall */
    uint8_t call_name_offset;
};

enum { GO_MAX_TEXT_SECTIONS = 256 };

struct go_text_section {
    uint64_t offset; /* as the table counts it */
    uint64_t address;
};

struct go_module {
    const struct go_layout *layout;
    bool big_endian;
    uint8_t quantum; /* the unit of steps between addresses */
    uint64_t function_count;
    struct span names;         /* funcnametab; it ends in NUL */
    struct span unit_files;    /* cutab */
    struct span paths;         /* filetab; it ends in NUL */
    struct span values;        /* pctab */
    struct span functions;     /* pclntable, which starts with an index of all its functions */
    struct span function_data; /* gofunc */
    struct go_text_section text[GO_MAX_TEXT_SECTIONS];
    size_t text_count;
};

/* Fails if the program has no module data, or if its layout is not known. */
bool go_module_find(const struct go_memory *memory, struct go_module *module, struct error *error);

/* The address of an offset in Go's text, which the linker splits where branches are short. */
uint64_t go_module_address(const struct go_module *module, uint32_t offset);
