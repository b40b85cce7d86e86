/* ELF and Mach-O behind one view: ID, sections, symbols and code ranges. */
#pragma once

#include "convert/base/build_id.h"
#include "convert/base/interval.h"
#include "convert/object/source.h"

#include <elf.h>

enum object_format { FORMAT_ELF, FORMAT_MACHO };

enum section_id {
    SECTION_INFO,
    SECTION_ABBREV,
    SECTION_STR,
    SECTION_LINE,
    SECTION_RNGLISTS,
    SECTION_RANGES,
    SECTION_LINE_STR,
    SECTION_STR_OFFSETS,
    SECTION_ADDR,
    SECTION_CU_INDEX,
    SECTION_DWARF_COUNT,
    SECTION_SUP = SECTION_DWARF_COUNT,
    SECTION_DEBUGLINK,
    SECTION_ALTLINK,
    SECTION_DEBUGDATA,
    SECTION_COUNT
};

enum section_packing { PACKING_NONE, PACKING_ELF, PACKING_ZDEBUG };

/* Where a section's bytes are in the file. A missing section has size 0. */
struct section {
    uint64_t offset;
    uint64_t size;
    uint32_t index;
    enum section_packing packing;
};

/* One entry of the file's own section table. */
struct section_header {
    uint64_t address; /* synthetic in a relocatable ELF object */
    uint64_t offset;
    uint64_t size;
    uint64_t flags;
    uint64_t alignment;
    uint32_t name;
    uint32_t type;
    uint32_t link;
    uint32_t info;
    uint32_t first_stub; /* in Mach-O: its place in the indirect symbol table */
    uint32_t stub_size;
    bool is_code;
    bool is_unsized; /* the file has neither its bytes nor a size, so `size` is at best a bound */
};

/* A part of the file that the loader maps. */
struct segment {
    uint64_t address;
    uint64_t size;   /* of the bytes that come from the file; without an offset, at most this */
    uint64_t offset; /* in the object, which in a universal file is one slice */
    bool has_offset; /* a debug-only file may have lost it */
    bool is_code;
    bool is_writable; /* known only in an ELF object */
};

typedef VECTOR(struct segment) segment_list;

enum { MAX_SEGMENTS = 1024 };

struct symbol_table {
    struct section entries;
    struct section strings;
};

/* The ELF sections that hold stubs, and then those that say where they lead. */
enum plt_part {
    PLT_LAZY,
    PLT_SECOND,
    PLT_EAGER,
    PLT_RELOCATIONS,
    PLT_OTHER_RELOCATIONS,
    PLT_PART_COUNT
};

enum { ARCH_NAME_SIZE = 24, VERSION_TEXT_SIZE = 24, TRIPLE_SIZE = 96 };

/* What a Mach-O file says about its target. Missing parts are empty. */
struct apple_target {
    char platform[VERSION_TEXT_SIZE];
    char minimum_os[VERSION_TEXT_SIZE];
    char sdk[VERSION_TEXT_SIZE];
    char triple[TRIPLE_SIZE];
};

/* What an ELF file's header says, beside its class. */
struct elf_kind {
    uint16_t type, machine;
    uint32_t flags;
    uint8_t abi;
    bool big_endian;
    uint64_t entry; /* gdb pairs the sections of two files by their distance from it */
};

typedef VECTOR(Elf64_Phdr) program_header_list;

/* The section that marks a small debug file. */
#define SMALL_FILE_NOTE ".note.gsymfs"

struct object {
    struct source source;
    enum object_format format;
    bool big_endian;
    bool is_relocatable;
    bool is_dsym;
    bool is_go;
    bool is_small;        /* a small debug file, which was made from a GSYM file */
    bool has_descriptors; /* also in a debug-only file, where `descriptors` is empty */
    bool lacks_sections;  /* so `headers` stand for its segments */
    uint8_t address_size;
    uint32_t machine;
    char arch[ARCH_NAME_SIZE];
    struct build_id id;
    uint64_t base; /* UINT64_MAX if the file does not say */
    struct section sections[SECTION_COUNT];
    struct section split_sections[SECTION_DWARF_COUNT]; /* the ones named *.dwo */
    struct section section_names;
    struct section descriptors;     /* the function descriptors of 64-bit PowerPC */
    struct section function_starts; /* Mach-O's LC_FUNCTION_STARTS */
    uint64_t go_table; /* the address of Go's pclntab, if it has a section of its own */
    struct section plt[PLT_PART_COUNT];
    struct section relocations;      /* DT_RELA's, if it lacks sections */
    struct section indirect_symbols; /* of Mach-O */
    struct symbol_table symbols;
    struct symbol_table dynamic_symbols;
    VECTOR(struct section_header) headers;
    segment_list segments;
    struct elf_kind elf_kind;
    program_header_list program_headers; /* those that a small debug file repeats */
    char debuglink[NAME_MAX + 1];
    uint32_t debuglink_crc;
    struct apple_target target;
};

void object_deinit(struct object *object);

static inline bool object_has_dwarf(const struct object *object)
{
    return object->sections[SECTION_INFO].size != 0;
}

static inline bool object_has_go_table(const struct object *object)
{
    return object->is_go && !object->is_relocatable && !object->is_dsym;
}

/* Takes note of a section with contents, if its name is one that Go's linker gives. */
void object_note_go_section(struct object *object, const char *name, uint64_t address);

/* Replaces `out` with the sorted, disjoint addresses of code. Touching sections are joined. */
bool object_code_ranges(const struct object *object, interval_list *out);

/* A section's name as ELF spells it. */
const char *section_name(enum section_id id);

/* A section's bytes as they are in the file. The source must be in memory. */
static inline struct span object_bytes(const struct object *object, struct section section)
{
    return (struct span){object->source.memory + section.offset, section.size};
}

/* From least to most preferred among aliases. */
enum symbol_strength { SYMBOL_UNTYPED, SYMBOL_LOCAL, SYMBOL_WEAK, SYMBOL_GLOBAL };

struct symbol {
    const char *name; /* in the source's memory */
    uint64_t start;
    uint64_t end; /* without a size: the end of its section */
    bool has_size;
    enum symbol_strength strength;
};

typedef VECTOR(struct symbol) symbol_list;

static inline void symbols_deinit(symbol_list *symbols)
{
    vector_deinit(symbols);
}

/* Code that only jumps to a function which the loader finds. */
struct stub {
    const char *target; /* in the source's memory */
    uint64_t addend;
    uint64_t start;
    uint64_t end;
};

typedef VECTOR(struct stub) stub_list;
