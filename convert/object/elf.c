#include "convert/object/elf.h"

#include "convert/base/text.h"
#include "convert/object/elf_dynamic.h"
#include "convert/object/plt.h"

#include <elf.h>

#define MAX_NOTE_SIZE MIB
#define MAX_SECTIONS (1U << 20)
#define MAX_NOTE_SECTIONS 64
#define MAX_UNSIZED_SECTIONS 64

/* Synthetic addresses start above zero, which linkers use to mark dead code. */
#define FIRST_SYNTHETIC_ADDRESS 0x1000
#define MAX_SYNTHETIC_ALIGNMENT (64 * KIB)

struct table_location {
    uint64_t offset;
    uint64_t entry_size;
    uint64_t count;
};

struct file_header {
    struct table_location segments;
    struct table_location sections;
    uint32_t names_index;
};

static void name_architecture(struct object *object)
{
    static const struct {
        uint32_t machine;
        const char *narrow;
        const char *wide;
    } names[] = {
        {EM_386, "i386", "i386"},    {EM_X86_64, "x32", "x86_64"},
        {EM_ARM, "arm", "arm"},      {EM_AARCH64, "aarch64_32", "aarch64"},
        {EM_PPC, "ppc", "ppc"},      {EM_PPC64, "ppc64", "ppc64"},
        {EM_MIPS, "mips", "mips64"}, {EM_RISCV, "riscv32", "riscv64"},
        {EM_S390, "s390", "s390x"},  {EM_LOONGARCH, "loongarch32", "loongarch64"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i].machine == object->machine) {
            format_array(object->arch, "%s",
                         object->address_size == 8 ? names[i].wide : names[i].narrow);
            return;
        }
    }
    format_array(object->arch, "elf%u-%u", object->address_size * 8U, object->machine);
}

static bool read_file_header(struct object *object, struct file_header *header, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    struct span bytes;
    const uint64_t size = MAX(MIN(object->source.size, sizeof(Elf64_Ehdr)), sizeof(Elf32_Ehdr));
    if (!source_view(&object->source, 0, size, "the ELF header", &storage, &bytes, error))
        return false;
    const uint8_t class = bytes.data[EI_CLASS];
    const uint8_t order = bytes.data[EI_DATA];
    if ((class != ELFCLASS32 && class != ELFCLASS64) ||
        (order != ELFDATA2LSB && order != ELFDATA2MSB))
        return fail(error, ERROR_DAMAGED, "damaged ELF header: class %u, byte order %u", class,
                    order);
    object->format = FORMAT_ELF;
    object->big_endian = order == ELFDATA2MSB;
    object->address_size = class == ELFCLASS64 ? 8 : 4;

    struct cursor cursor = cursor_at(bytes, EI_NIDENT, object->big_endian);
    const uint16_t type = cursor_u16(&cursor);
    object->machine = cursor_u16(&cursor);
    cursor_skip(&cursor, sizeof(Elf32_Word)); /* version */
    const uint64_t entry = cursor_uint(&cursor, object->address_size);
    header->segments.offset = cursor_uint(&cursor, object->address_size);
    header->sections.offset = cursor_uint(&cursor, object->address_size);
    object->elf_kind = (struct elf_kind){.type = type,
                                         .machine = (uint16_t)object->machine,
                                         .flags = cursor_u32(&cursor),
                                         .abi = bytes.data[EI_OSABI],
                                         .big_endian = object->big_endian,
                                         .entry = entry};
    cursor_skip(&cursor, sizeof(Elf32_Half)); /* the header's size */
    header->segments.entry_size = cursor_u16(&cursor);
    header->segments.count = cursor_u16(&cursor);
    header->sections.entry_size = cursor_u16(&cursor);
    header->sections.count = cursor_u16(&cursor);
    header->names_index = cursor_u16(&cursor);
    if (cursor.failed)
        return fail(error, ERROR_DAMAGED, "truncated: the file ends inside the ELF header");
    if (type != ET_EXEC && type != ET_DYN && type != ET_REL)
        return fail(error, ERROR_NOT_FOUND, "ELF type %u%s is not a program, library or object",
                    type, type == ET_CORE ? " (a core dump)" : "");
    object->is_relocatable = type == ET_REL;
    name_architecture(object);
    return true;
}

static struct section_header read_section_header(struct cursor *cursor, size_t word)
{
    struct section_header header = {0};
    header.name = cursor_u32(cursor);
    header.type = cursor_u32(cursor);
    header.flags = cursor_uint(cursor, word);
    header.address = cursor_uint(cursor, word);
    header.offset = cursor_uint(cursor, word);
    header.size = cursor_uint(cursor, word);
    header.link = cursor_u32(cursor);
    header.info = cursor_u32(cursor);
    header.alignment = cursor_uint(cursor, word);
    cursor_skip(cursor, word);
    header.is_code =
        header.flags & SHF_EXECINSTR && header.size && header.size <= UINT64_MAX - header.address;
    header.is_unsized = header.type == SHT_NOBITS && header.size == 0;
    return header;
}

static bool read_section_table(struct object *object, struct file_header *file, struct error *error)
{
    static const char what[] = "the section table";
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    struct table_location *table = &file->sections;
    struct span bytes;
    if (table->offset == 0)
        return true;
    if (table->entry_size != (object->address_size == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr)))
        return fail(error, ERROR_DAMAGED, "damaged ELF header: wrong size of section headers");

    /* Numbers too large for the file header are kept in the first section header. */
    if (!source_view(&object->source, table->offset, table->entry_size, what, &storage, &bytes,
                     error))
        return false;
    struct cursor cursor = cursor_at(bytes, 0, object->big_endian);
    const struct section_header first = read_section_header(&cursor, object->address_size);
    if (table->count == 0)
        table->count = first.size;
    if (file->names_index == SHN_XINDEX)
        file->names_index = first.link;
    if (file->segments.count == PN_XNUM)
        file->segments.count = first.info;
    if (table->count > MAX_SECTIONS)
        return fail(error, ERROR_LIMIT, "more sections than the limit of %u", MAX_SECTIONS);

    if (!source_view(&object->source, table->offset, table->count * table->entry_size, what,
                     &storage, &bytes, error))
        return false;
    if (!vector_resize(&object->headers, table->count))
        return fail_memory(error);
    cursor = cursor_at(bytes, 0, object->big_endian);
    VECTOR_EACH (header, &object->headers)
        *header = read_section_header(&cursor, object->address_size);
    return true;
}

/* A damaged note costs only the ID that it might have held. */
static void read_build_id(struct object *object, uint64_t offset, uint64_t size, uint64_t alignment)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    struct span bytes;
    struct error ignored;
    if (object->id.size || !source_view(&object->source, offset, MIN(size, MAX_NOTE_SIZE), "a note",
                                        &storage, &bytes, &ignored))
        return;
    alignment = alignment == 8 ? 8 : 4;
    for (uint64_t at = 0; at < bytes.size;) {
        struct cursor cursor = cursor_at(bytes, at, object->big_endian);
        const uint32_t name_size = cursor_u32(&cursor);
        const uint32_t value_size = cursor_u32(&cursor);
        const uint32_t type = cursor_u32(&cursor);
        const uint64_t value = align_up(at + sizeof(Elf32_Nhdr) + name_size, alignment);
        if (cursor.failed || !fits_within(value, value_size, bytes.size))
            return;
        if (type == NT_GNU_BUILD_ID && name_size == sizeof ELF_NOTE_GNU &&
            memcmp(cursor.at, ELF_NOTE_GNU, name_size) == 0) {
            build_id_set(&object->id, bytes.data + value, value_size);
            return;
        }
        at = align_up(value + value_size, alignment);
    }
}

static bool is_unsized_code(const struct section_header *header)
{
    return header->is_unsized && header->flags & SHF_EXECINSTR;
}

/* In a debug-only file the code's sections have no bytes. */
static bool is_debug_only(const struct object *object)
{
    VECTOR_EACH (header, &object->headers)
        if (header->is_code || is_unsized_code(header))
            return header->type == SHT_NOBITS;
    return false;
}

/*
 * eu-strip copies the program headers into a debug file as they are. objcopy shrinks each segment
 * to the bytes that it keeps, and moves it, except for the one that holds the file's header.
 */
static struct segment segment_of(const Elf64_Phdr *header, bool is_debug_file)
{
    const bool is_whole = !is_debug_file || header->p_filesz == header->p_memsz;
    const bool holds_header = header->p_offset == 0 && header->p_filesz;
    return (struct segment){.address = header->p_vaddr,
                            .size = is_whole ? header->p_filesz : header->p_memsz,
                            .offset = header->p_offset,
                            .has_offset = is_whole || holds_header,
                            .is_code = header->p_flags & PF_X,
                            .is_writable = header->p_flags & PF_W};
}

static Elf64_Phdr read_program_header(struct cursor *cursor, size_t word)
{
    Elf64_Phdr header = {.p_type = cursor_u32(cursor)};
    if (word == 8)
        header.p_flags = cursor_u32(cursor);
    header.p_offset = cursor_uint(cursor, word);
    header.p_vaddr = cursor_uint(cursor, word);
    header.p_paddr = cursor_uint(cursor, word);
    header.p_filesz = cursor_uint(cursor, word);
    header.p_memsz = cursor_uint(cursor, word);
    if (word == 4)
        header.p_flags = cursor_u32(cursor);
    header.p_align = cursor_uint(cursor, word);
    return header;
}

static bool is_repeated_in_debug_file(const Elf64_Phdr *header)
{
    return header->p_type == PT_LOAD || header->p_type == PT_TLS ||
           header->p_type == PT_GNU_EH_FRAME;
}

static bool read_segments(struct object *object, const struct table_location *table,
                          struct section *dynamic, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    const size_t word = object->address_size;
    const bool has_sections = object->headers.count != 0;
    struct span bytes;
    if (table->count == 0)
        return true;
    if (table->entry_size != (word == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr)))
        return fail(error, ERROR_DAMAGED, "damaged ELF header: wrong size of program headers");
    if (!source_view(&object->source, table->offset, table->count * table->entry_size,
                     "the program header table", &storage, &bytes, error))
        return false;
    const bool is_debug_file = is_debug_only(object);
    size_t notes = 0;
    for (struct cursor cursor = cursor_at(bytes, 0, object->big_endian); cursor_left(&cursor);) {
        const Elf64_Phdr header = read_program_header(&cursor, word);
        if (header.p_type == PT_LOAD && object->base == UINT64_MAX)
            object->base = header.p_vaddr;
        if (header.p_type == PT_LOAD && object->segments.count < MAX_SEGMENTS &&
            !vector_push(&object->segments, segment_of(&header, is_debug_file)))
            return fail_memory(error);
        if (is_repeated_in_debug_file(&header) && !vector_push(&object->program_headers, header))
            return fail_memory(error);
        if (header.p_type == PT_DYNAMIC)
            *dynamic = (struct section){.offset = header.p_offset, .size = header.p_filesz};
        /* The segments of a debug-only file can point at bytes that are no longer there. */
        if (header.p_type == PT_NOTE && !has_sections && notes++ < MAX_NOTE_SECTIONS)
            read_build_id(object, header.p_offset, header.p_filesz, header.p_align);
    }
    return true;
}

/* 0 if the address is in no segment of code. */
static uint64_t end_of_code_segment(const struct object *object, uint64_t address)
{
    VECTOR_EACH (segment, &object->segments)
        if (segment->is_code && address - segment->address < segment->size)
            return segment->address + segment->size;
    return 0;
}

/* Up to the next section or the segment's end. Mere padding is no room. */
static uint64_t room_for(const struct object *object, const struct section_header *section)
{
    const uint64_t start = section->address;
    uint64_t end = end_of_code_segment(object, start);
    VECTOR_EACH (other, &object->headers) {
        if (other == section || !(other->flags & SHF_ALLOC) || other->flags & SHF_TLS)
            continue;
        if (start - other->address < other->size)
            return 0;
        const bool follows = other->address > start || (other->address == start && other > section);
        if (follows && other->address <= end)
            end = other->address - start < MAX(other->alignment, 1) ? start : other->address;
    }
    return end > start ? end - start : 0;
}

/* Dart's debug files give the size 0 to each section whose bytes they leave out. */
static void size_code_by_segments(struct object *object)
{
    size_t count = 0;
    VECTOR_EACH (header, &object->headers) {
        if (is_unsized_code(header) && count++ < MAX_UNSIZED_SECTIONS) {
            header->size = room_for(object, header);
            header->is_code = header->size != 0;
        }
    }
}

static bool locate(const struct object *object, uint32_t index, const char *name,
                   struct section *out, struct error *error)
{
    if (index >= object->headers.count)
        return fail(error, ERROR_DAMAGED, "damaged: %s is said to be section %u of %zu", name,
                    index, object->headers.count);
    const struct section_header *header = &object->headers.items[index];
    if (header->type == SHT_NOBITS || header->type == SHT_NULL)
        return true;
    if (!fits_within(header->offset, header->size, object->source.size))
        return fail(error, ERROR_DAMAGED, "truncated or damaged: %s is outside the file", name);
    *out = (struct section){header->offset, header->size, index,
                            header->flags & SHF_COMPRESSED ? PACKING_ELF : PACKING_NONE};
    return true;
}

static bool locate_symbols(const struct object *object, uint32_t index, struct symbol_table *out,
                           struct error *error)
{
    return locate(object, index, "the symbol table", &out->entries, error) &&
           locate(object, object->headers.items[index].link, "the table of symbol names",
                  &out->strings, error);
}

static bool locate_by_name(struct object *object, uint32_t index, const char *name,
                           struct error *error)
{
    if (object->headers.items[index].type == SHT_PROGBITS)
        object_note_go_section(object, name, object->headers.items[index].address);
    plt_note_section(object, index, name);
    if (object->machine == EM_PPC64 && strcmp(name, ".opd") == 0) {
        object->has_descriptors = object->headers.items[index].size != 0;
        return locate(object, index, name, &object->descriptors, error);
    }
    const bool zdebug = starts_with(name, ".zdebug_");
    /* In an object file, type units come in groups of their own under the same names. */
    if ((!zdebug && !starts_with(name, ".debug_") && !starts_with(name, ".gnu_debug")) ||
        object->headers.items[index].flags & SHF_GROUP)
        return true;
    const char *stem = name + (zdebug ? 2 : 1);
    for (enum section_id id = 0; id < SECTION_COUNT; id++) {
        const char *wanted = section_name(id) + 1;
        if (!starts_with(stem, wanted))
            continue;
        const char *suffix = stem + strlen(wanted);
        const bool split =
            id == SECTION_CU_INDEX || (id < SECTION_DWARF_COUNT && strcmp(suffix, ".dwo") == 0);
        if (suffix[0] && !split)
            continue;
        struct section *section = split ? &object->split_sections[id] : &object->sections[id];
        if (!locate(object, index, section_name(id), section, error))
            return false;
        if (zdebug)
            section->packing = PACKING_ZDEBUG;
        break;
    }
    return true;
}

static bool locate_sections(struct object *object, uint32_t names_index, struct error *error)
{
    static const char what[] = "the table of section names";
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    struct span names;
    if (object->headers.count == 0)
        return true;
    if (!locate(object, names_index, what, &object->section_names, error) ||
        !source_view(&object->source, object->section_names.offset, object->section_names.size,
                     what, &storage, &names, error))
        return false;
    if (names.size && names.data[names.size - 1] != 0)
        return fail(error, ERROR_DAMAGED, "damaged: %s does not end in NUL", what);
    size_t notes = 0;
    for (uint32_t index = 0; index < object->headers.count; index++) {
        const struct section_header *header = &object->headers.items[index];
        bool located = true;
        object->is_small |= header->type == SHT_NOTE &&
                            strcmp(span_name(names, header->name), SMALL_FILE_NOTE) == 0;
        if (header->type == SHT_SYMTAB)
            located = locate_symbols(object, index, &object->symbols, error);
        else if (header->type == SHT_DYNSYM)
            located = locate_symbols(object, index, &object->dynamic_symbols, error);
        else if (header->type == SHT_NOTE && notes++ < MAX_NOTE_SECTIONS)
            read_build_id(object, header->offset, header->size, header->alignment);
        else if (header->name < names.size)
            located = locate_by_name(object, index, (const char *)names.data + header->name, error);
        if (!located)
            return false;
    }
    return true;
}

static void read_debuglink(struct object *object)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    const struct section *section = &object->sections[SECTION_DEBUGLINK];
    struct span bytes;
    struct error ignored;
    if (!section->size ||
        !source_view(&object->source, section->offset, MIN(section->size, PATH_MAX),
                     "the debug link", &storage, &bytes, &ignored))
        return;
    /* The checksum is aligned within the section, wherever the section is in the file. */
    const struct text name = span_string(bytes, 0);
    struct cursor cursor =
        cursor_at(bytes, align_up(name.size + 1, sizeof(uint32_t)), object->big_endian);
    object->debuglink_crc = cursor_u32(&cursor);
    if (name.data && !cursor.failed && name.size < sizeof object->debuglink)
        memcpy(object->debuglink, name.data, name.size);
}

/* Lays an object's code sections end to end, in the order of their headers. */
static void assign_addresses(struct object *object)
{
    uint64_t next = FIRST_SYNTHETIC_ADDRESS;
    object->base = next;
    VECTOR_EACH (header, &object->headers) {
        header->address = 0;
        header->is_code = header->is_code && header->size <= UINT32_MAX;
        if (!header->is_code)
            continue;
        const bool usable = header->alignment && header->alignment <= MAX_SYNTHETIC_ALIGNMENT &&
                            powerof2(header->alignment);
        header->address = align_up(next, usable ? header->alignment : 1);
        next = header->address + header->size;
    }
}

bool elf_init(struct object *object, struct error *error)
{
    struct file_header header;
    struct section dynamic = {0};
    if (!read_file_header(object, &header, error) || !read_section_table(object, &header, error) ||
        !read_segments(object, &header.segments, &dynamic, error) ||
        !locate_sections(object, header.names_index, error))
        return false;
    if (object->headers.count == 0 && !object->is_relocatable)
        return elf_adopt_segments(object, dynamic, error);
    read_debuglink(object);
    if (object->is_relocatable)
        assign_addresses(object);
    else
        size_code_by_segments(object);
    return true;
}

const char *elf_section_name(const struct object *object, const struct section_header *header)
{
    return span_name(object_bytes(object, object->section_names), header->name);
}
