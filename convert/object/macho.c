#include "convert/object/macho.h"

#include "convert/base/text.h"

#include <strings.h>

#define MH_MAGIC 0xfeedfaceU
#define MH_MAGIC_64 0xfeedfacfU
#define FAT_MAGIC_64 0xcafebabfU
#define S_ATTR_PURE_INSTRUCTIONS 0x80000000U
#define S_ATTR_SOME_INSTRUCTIONS 0x00000400U
#define CPU_SUBTYPE_MASK 0x00ffffffU

enum { MH_OBJECT = 1, MH_CORE = 4, MH_DSYM = 10 };
enum { VM_PROT_EXECUTE = 4 };
enum {
    HEADER_SIZE = 28,
    HEADER_SIZE_64 = 32,
    COMMAND_HEADER_SIZE = 8,
    NAME_SIZE = 16,
    UUID_SIZE = 16
};
enum {
    FAT_HEADER_SIZE = 8,
    FAT_ENTRY_SIZE = 20,
    FAT_ENTRY_SIZE_64 = 32,
    SYMBOL_SIZE_BEFORE_VALUE = 8
};
enum { N_EXT = 0x01, N_TYPE = 0x0e, N_SECT = 0x0e, N_STAB = 0xe0 };

enum {
    LC_SEGMENT = 0x01,
    LC_SYMTAB = 0x02,
    LC_DYSYMTAB = 0x0b,
    LC_SEGMENT_64 = 0x19,
    LC_UUID = 0x1b,
    LC_VERSION_MIN_MACOSX = 0x24,
    LC_VERSION_MIN_IPHONEOS = 0x25,
    LC_FUNCTION_STARTS = 0x26,
    LC_VERSION_MIN_TVOS = 0x2f,
    LC_VERSION_MIN_WATCHOS = 0x30,
    LC_BUILD_VERSION = 0x32,
    LC_TARGET_TRIPLE = 0x39,
};

enum { PLATFORM_MACOS = 1, PLATFORM_IOS, PLATFORM_TVOS, PLATFORM_WATCHOS };

enum {
    CPU_ABI_64 = 0x01000000,
    CPU_ABI_64_32 = 0x02000000,
    CPU_X86 = 7,
    CPU_ARM = 12,
    CPU_POWERPC = 18,
};

static void name_architecture(struct object *object, uint32_t subtype)
{
    /* The first entry that fits is taken. NO_INDEX fits any subtype. */
    static const struct {
        uint32_t type;
        uint32_t subtype;
        const char *name;
    } names[] = {
        {CPU_X86, NO_INDEX, "i386"},
        {CPU_X86 | CPU_ABI_64, 8, "x86_64h"},
        {CPU_X86 | CPU_ABI_64, NO_INDEX, "x86_64"},
        {CPU_ARM, 6, "armv6"},
        {CPU_ARM, 9, "armv7"},
        {CPU_ARM, 11, "armv7s"},
        {CPU_ARM, 12, "armv7k"},
        {CPU_ARM, 15, "armv7m"},
        {CPU_ARM, 16, "armv7em"},
        {CPU_ARM | CPU_ABI_64, 2, "arm64e"},
        {CPU_ARM | CPU_ABI_64, NO_INDEX, "arm64"},
        {CPU_ARM | CPU_ABI_64_32, NO_INDEX, "arm64_32"},
        {CPU_POWERPC, NO_INDEX, "ppc"},
        {CPU_POWERPC | CPU_ABI_64, NO_INDEX, "ppc64"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i].type == object->machine &&
            (names[i].subtype == subtype || names[i].subtype == NO_INDEX)) {
            format_array(object->arch, "%s", names[i].name);
            return;
        }
    }
    format_array(object->arch, "cpu%u-%u", object->machine, subtype);
}

/* A name that fills its 16 bytes has no terminator. */
static void read_name(struct cursor *cursor, char name[NAME_SIZE + 1])
{
    const struct cursor field = cursor_take(cursor, NAME_SIZE);
    memset(name, 0, NAME_SIZE + 1);
    memcpy(name, field.at, cursor_left(&field));
}

static bool locate(const struct object *object, uint64_t offset, uint64_t size, const char *what,
                   struct section *out, struct error *error)
{
    if (!fits_within(offset, size, object->source.size))
        return fail(error, ERROR_DAMAGED, "truncated or damaged: %s is outside the file", what);
    *out = (struct section){.offset = offset, .size = size};
    return true;
}

/*
 * A section's offset has 32 bits, and wraps in a large dSYM. As in LLVM, `lost_bits` gathers what
 * the segment's sections so far have carried out of them.
 */
static void unwrap_offset(struct section_header *header, uint64_t file_size, uint64_t *lost_bits)
{
    const uint64_t end = header->offset + header->size;
    header->offset += *lost_bits;
    /* A vast section of zeros is not in the file. */
    if (fits_within(header->offset, header->size, file_size))
        *lost_bits += end & ~(uint64_t)UINT32_MAX;
}

static bool read_section(struct object *object, struct cursor *cursor, size_t word,
                         uint64_t *lost_bits, struct error *error)
{
    char name[NAME_SIZE + 1];
    char segment[NAME_SIZE + 1];
    struct section_header header = {0};
    read_name(cursor, name);
    read_name(cursor, segment);
    header.address = cursor_uint(cursor, word);
    header.size = cursor_uint(cursor, word);
    header.offset = cursor_u32(cursor);
    unwrap_offset(&header, object->source.size, lost_bits);
    cursor_skip(cursor, 3 * sizeof(uint32_t)); /* alignment, relocations */
    header.flags = cursor_u32(cursor);
    header.first_stub = cursor_u32(cursor);
    header.stub_size = cursor_u32(cursor);
    cursor_skip(cursor, word - sizeof(uint32_t)); /* reserved */
    header.is_code = header.flags & (S_ATTR_PURE_INSTRUCTIONS | S_ATTR_SOME_INSTRUCTIONS) &&
                     header.size && header.size <= UINT64_MAX - header.address;
    if (!vector_push(&object->headers, header))
        return fail_memory(error);
    object_note_go_section(object, name, header.address);
    if (cursor->failed || strcmp(segment, "__DWARF") != 0 || !starts_with(name, "__"))
        return true;
    /* Go's linker compresses them, and calls them __zdebug_*. */
    const bool is_packed = starts_with(name, "__z");
    const size_t skipped = strlen("__") + is_packed;
    for (enum section_id id = 0; id < SECTION_DWARF_COUNT; id++) {
        if (strncmp(name + skipped, section_name(id) + 1, NAME_SIZE - skipped) != 0)
            continue;
        if (!locate(object, header.offset, header.size, section_name(id), &object->sections[id],
                    error))
            return false;
        object->sections[id].packing = is_packed ? PACKING_ZDEBUG : PACKING_NONE;
    }
    return true;
}

static bool read_segment(struct object *object, struct cursor *cursor, size_t word,
                         struct error *error)
{
    const bool is_dsym = object->is_dsym;
    char name[NAME_SIZE + 1];
    read_name(cursor, name);
    const uint64_t address = cursor_uint(cursor, word);
    const uint64_t memory_size = cursor_uint(cursor, word);
    const uint64_t offset = cursor_uint(cursor, word);
    const uint64_t file_size = cursor_uint(cursor, word);
    cursor_skip(cursor, sizeof(uint32_t)); /* the greatest protection */
    const bool is_code = cursor_u32(cursor) & VM_PROT_EXECUTE;
    uint32_t count = cursor_u32(cursor);
    cursor_skip(cursor, sizeof(uint32_t)); /* flags */
    const bool is_text = strcmp(name, "__TEXT") == 0;
    if (is_text)
        object->base = address;
    /* A dSYM has its own offsets. In the program, __TEXT begins with the header. */
    const struct segment segment = {.address = address,
                                    .size = is_dsym ? memory_size : file_size,
                                    .offset = is_dsym ? 0 : offset,
                                    .has_offset = !is_dsym || is_text,
                                    .is_code = is_code};
    const bool is_mapped = is_dsym ? is_code : file_size > 0;
    if (is_mapped && !object->is_relocatable && object->segments.count < MAX_SEGMENTS &&
        !vector_push(&object->segments, segment))
        return fail_memory(error);
    uint64_t lost_bits = offset & ~(uint64_t)UINT32_MAX;
    for (; count && !cursor->failed; count--)
        if (!read_section(object, cursor, word, &lost_bits, error))
            return false;
    return true;
}

static bool read_symbol_table(struct object *object, struct cursor *cursor, struct error *error)
{
    const uint64_t offset = cursor_u32(cursor);
    const uint64_t count = cursor_u32(cursor);
    const uint64_t strings_offset = cursor_u32(cursor);
    const uint64_t strings_size = cursor_u32(cursor);
    return locate(object, offset,
                  count * (SYMBOL_SIZE_BEFORE_VALUE + (uint64_t)object->address_size),
                  "the symbol table", &object->symbols.entries, error) &&
           locate(object, strings_offset, strings_size, "the table of symbol names",
                  &object->symbols.strings, error);
}

/* A dSYM may repeat the program's command without its data. */
static bool locate_function_starts(struct object *object, struct cursor *cursor,
                                   struct error *error)
{
    const uint64_t offset = cursor_u32(cursor);
    const uint64_t size = cursor_u32(cursor);
    return object->is_dsym || locate(object, offset, size, "the list of function starts",
                                     &object->function_starts, error);
}

/* A table outside the file costs only the names of the stubs. */
static void locate_indirect_symbols(struct object *object, struct cursor command)
{
    enum { WORDS_OF_OTHER_TABLES = 12 };
    cursor_skip(&command, WORDS_OF_OTHER_TABLES * sizeof(uint32_t));
    const uint64_t offset = cursor_u32(&command);
    const uint64_t size = (uint64_t)cursor_u32(&command) * sizeof(uint32_t);
    if (!object->is_relocatable && fits_within(offset, size, object->source.size))
        object->indirect_symbols = (struct section){.offset = offset, .size = size};
}

static void read_version(struct cursor *cursor, char out[VERSION_TEXT_SIZE])
{
    const uint32_t version = cursor_u32(cursor);
    if (version)
        format_into(out, VERSION_TEXT_SIZE, "%u.%u.%u", version >> 16, version >> 8 & 0xff,
                    version & 0xff);
    if (version && (version & 0xff) == 0)
        *strrchr(out, '.') = 0;
}

static void read_versions(struct apple_target *target, struct cursor *cursor, uint32_t platform)
{
    static const char *const platforms[] = {"unknown",
                                            "macOS",
                                            "iOS",
                                            "tvOS",
                                            "watchOS",
                                            "bridgeOS",
                                            "Mac Catalyst",
                                            "iOS Simulator",
                                            "tvOS Simulator",
                                            "watchOS Simulator",
                                            "DriverKit",
                                            "visionOS",
                                            "visionOS Simulator"};
    format_array(target->platform, "%s", platforms[platform < COUNT_OF(platforms) ? platform : 0]);
    read_version(cursor, target->minimum_os);
    read_version(cursor, target->sdk);
}

static bool read_command(struct object *object, uint32_t type, struct cursor *cursor,
                         struct error *error)
{
    switch (type) {
    case LC_SEGMENT:
    case LC_SEGMENT_64:
        return read_segment(object, cursor, type == LC_SEGMENT ? 4 : 8, error);
    case LC_SYMTAB:
        return read_symbol_table(object, cursor, error);
    case LC_FUNCTION_STARTS:
        return locate_function_starts(object, cursor, error);
    case LC_DYSYMTAB:
        locate_indirect_symbols(object, *cursor);
        return true;
    case LC_UUID: {
        const struct cursor uuid = cursor_take(cursor, UUID_SIZE);
        return build_id_set(&object->id, uuid.at, cursor_left(&uuid));
    }
    case LC_BUILD_VERSION:
        read_versions(&object->target, cursor, cursor_u32(cursor));
        return true;
    case LC_VERSION_MIN_MACOSX:
    case LC_VERSION_MIN_IPHONEOS:
        read_versions(&object->target, cursor, type - LC_VERSION_MIN_MACOSX + PLATFORM_MACOS);
        return true;
    case LC_VERSION_MIN_TVOS:
    case LC_VERSION_MIN_WATCHOS:
        read_versions(&object->target, cursor, type - LC_VERSION_MIN_TVOS + PLATFORM_TVOS);
        return true;
    case LC_TARGET_TRIPLE:
        cursor_skip(cursor, (uint64_t)cursor_u32(cursor) - COMMAND_HEADER_SIZE - sizeof(uint32_t));
        format_array(object->target.triple, "%s", cursor_string(cursor).data);
        return true;
    default:
        return true;
    }
}

bool macho_init(struct object *object, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    struct span bytes;
    if (!source_view(&object->source, 0, HEADER_SIZE, "the Mach-O header", &storage, &bytes, error))
        return false;
    object->format = FORMAT_MACHO;
    object->big_endian = bytes.data[0] == MH_MAGIC >> 24;
    struct cursor cursor = cursor_at(bytes, 0, object->big_endian);
    const bool is_wide = cursor_u32(&cursor) == MH_MAGIC_64;
    object->address_size = is_wide ? 8 : 4;
    object->machine = cursor_u32(&cursor);
    name_architecture(object, cursor_u32(&cursor) & CPU_SUBTYPE_MASK);
    const uint32_t file_type = cursor_u32(&cursor);
    const uint32_t command_count = cursor_u32(&cursor);
    const uint32_t commands_size = cursor_u32(&cursor);
    object->is_relocatable = file_type == MH_OBJECT;
    object->is_dsym = file_type == MH_DSYM;
    if (file_type == MH_CORE)
        return fail(error, ERROR_NOT_FOUND, "a core dump is not a program, library or object");
    if (!source_view(&object->source, is_wide ? HEADER_SIZE_64 : HEADER_SIZE, commands_size,
                     "the list of load commands", &storage, &bytes, error))
        return false;
    cursor = cursor_at(bytes, 0, object->big_endian);
    for (uint32_t index = 0; index < command_count; index++) {
        const uint32_t type = cursor_u32(&cursor);
        struct cursor command =
            cursor_take(&cursor, (uint64_t)cursor_u32(&cursor) - COMMAND_HEADER_SIZE);
        if (!command.failed && !read_command(object, type, &command, error))
            return false;
        if (command.failed)
            return fail(error, ERROR_DAMAGED,
                        "damaged: load command %u (type 0x%x) has a wrong size", index, type);
    }
    return true;
}

bool macho_universal_slices(const struct source *source, struct source slices[MAX_UNIVERSAL_SLICES],
                            size_t *count, struct error *error)
{
    static const char what[] = "the list of slices";
    CLEANUP(buffer_deinit) struct buffer storage = {0};
    struct span bytes;
    if (!source_view(source, 0, FAT_HEADER_SIZE, what, &storage, &bytes, error))
        return false;
    struct cursor cursor = cursor_at(bytes, 0, true);
    const size_t word = cursor_u32(&cursor) == FAT_MAGIC_64 ? 8 : 4;
    *count = cursor_u32(&cursor);
    if (*count == 0 || *count > MAX_UNIVERSAL_SLICES)
        return fail(error, ERROR_DAMAGED, "damaged: a universal file with %zu slices", *count);
    if (!source_view(source, FAT_HEADER_SIZE,
                     *count * (word == 8 ? FAT_ENTRY_SIZE_64 : FAT_ENTRY_SIZE), what, &storage,
                     &bytes, error))
        return false;
    cursor = cursor_at(bytes, 0, true);
    for (size_t i = 0; i < *count; i++) {
        cursor_skip(&cursor, 2 * sizeof(uint32_t)); /* the slice's own header repeats its type */
        const uint64_t offset = cursor_uint(&cursor, word);
        const uint64_t size = cursor_uint(&cursor, word);
        cursor_skip(&cursor, word); /* alignment, reserved */
        if (!fits_within(offset, size, source->size))
            return fail(error, ERROR_DAMAGED, "truncated or damaged: slice %zu is outside the file",
                        i);
        slices[i] = source_part(source, offset, size);
    }
    return true;
}

bool macho_symbol_at(const struct object *object, uint64_t index, struct macho_symbol *symbol)
{
    struct cursor cursor = cursor_at(
        object_bytes(object, object->symbols.entries),
        index * (SYMBOL_SIZE_BEFORE_VALUE + (uint64_t)object->address_size), object->big_endian);
    symbol->name = span_name(object_bytes(object, object->symbols.strings), cursor_u32(&cursor));
    symbol->type = cursor_u8(&cursor);
    symbol->section = cursor_u8(&cursor);
    cursor_skip(&cursor, sizeof(uint16_t)); /* description */
    symbol->value = cursor_uint(&cursor, object->address_size);
    return !cursor.failed;
}

static const struct section_header *section_of(const struct object *object,
                                               const struct macho_symbol *symbol)
{
    if (symbol->type & N_STAB || (symbol->type & N_TYPE) != N_SECT || symbol->section == 0 ||
        symbol->section > object->headers.count)
        return NULL;
    const struct section_header *section = &object->headers.items[symbol->section - 1];
    return symbol->value - section->address < section->size ? section : NULL;
}

const struct section_header *macho_code_section(const struct object *object,
                                                const struct macho_symbol *symbol)
{
    const struct section_header *section = section_of(object, symbol);
    return section && section->is_code ? section : NULL;
}

/* The list holds each start's distance from the one before, and ends with 0. */
static bool read_function_starts(const struct object *image, interval_list *out)
{
    const uint64_t thumb_bit = image->machine == CPU_ARM;
    struct cursor cursor = cursor_at(object_bytes(image, image->function_starts), 0, false);
    for (uint64_t address = image->base;;) {
        const uint64_t distance = cursor_uleb(&cursor);
        if (cursor.failed || distance == 0 || distance > UINT64_MAX - address)
            return true;
        address += distance;
        if (!vector_push(out, (struct interval){.start = address & ~thumb_bit}))
            return false;
    }
}

static uint64_t end_of_function(const interval_list *starts, const struct section_header *section,
                                uint64_t address)
{
    const uint64_t section_end = section->address + section->size;
    const size_t next = count_up_to(starts->items, starts->count, start, address);
    return next < starts->count ? MIN(starts->items[next].start, section_end) : section_end;
}

bool macho_read_symbols(const struct object *image, const struct object *object,
                        const struct symbol_table *table, symbol_list *out)
{
    CLEANUP(intervals_deinit) interval_list starts = {0};
    if (!read_function_starts(image, &starts))
        return false;
    struct macho_symbol symbol;
    for (uint64_t index = 0; table->entries.size && macho_symbol_at(object, index, &symbol);
         index++) {
        const struct section_header *section = macho_code_section(object, &symbol);
        const char *name = symbol.name + (symbol.name[0] == '_');
        /* The assembler marks the start of each section of an object with such a label. */
        const enum symbol_strength strength = starts_with(symbol.name, "ltmp") ? SYMBOL_UNTYPED
                                              : symbol.type & N_EXT            ? SYMBOL_GLOBAL
                                                                               : SYMBOL_LOCAL;
        if (section && name[0] &&
            !vector_push(out, (struct symbol){name, symbol.value,
                                              end_of_function(&starts, section, symbol.value),
                                              false, strength}))
            return false;
    }
    return true;
}

bool macho_read_variables(const struct object *object, symbol_list *out)
{
    struct macho_symbol symbol;
    for (uint64_t index = 0; macho_symbol_at(object, index, &symbol); index++) {
        const struct section_header *section = section_of(object, &symbol);
        const char *name = symbol.name + (symbol.name[0] == '_');
        const enum symbol_strength strength = symbol.type & N_EXT ? SYMBOL_GLOBAL : SYMBOL_LOCAL;
        if (section && !section->is_code && name[0] &&
            !vector_push(out, (struct symbol){name, symbol.value, section->address + section->size,
                                              false, strength}))
            return false;
    }
    return true;
}

bool bundle_plist_path(const char *dwarf_path, char out[PATH_MAX])
{
    static const char folders[] = "/Resources/DWARF";
    const struct text directory = path_directory(dwarf_path);
    const size_t size = sizeof folders - 1;
    return directory.size >= size &&
           strncasecmp(directory.data + directory.size - size, folders, size) == 0 &&
           format_into(out, PATH_MAX, "%.*s/Info.plist", (int)(directory.size - size), dwarf_path);
}
