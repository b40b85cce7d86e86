#include "convert/object/elf_symbols.h"

#include "convert/object/elf_dynamic.h"

#include "convert/object/data_in_code.h"
#include "convert/object/elf.h"

#include <elf.h>

struct symbol_reader symbol_reader_for(const struct object *object,
                                       const struct symbol_table *table)
{
    struct symbol_reader reader = {
        .object = object,
        .entries = object_bytes(object, table->entries),
        .entry_size = object->address_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym),
    };
    VECTOR_EACH (header, &object->headers)
        if (header->type == SHT_SYMTAB_SHNDX && header->link == table->entries.index &&
            fits_within(header->offset, header->size, object->source.size))
            reader.large_indexes =
                (struct span){object->source.memory + header->offset, header->size};
    return reader;
}

/* An executable segment holds data too, so there only a type and a size tell what is code. */
static const struct section_header *segment_of(const struct object *object,
                                               const struct elf_symbol *symbol)
{
    const struct section_header *segment = elf_segment_at(object, symbol->value);
    const bool is_data = ELF64_ST_TYPE(symbol->info) == STT_OBJECT;
    return segment && symbol->size && !(is_data && segment->is_code) ? segment : NULL;
}

bool elf_symbol_at(const struct symbol_reader *reader, uint64_t index, struct elf_symbol *symbol)
{
    const struct object *object = reader->object;
    struct cursor cursor =
        cursor_at(reader->entries, index * reader->entry_size, object->big_endian);
    *symbol = (struct elf_symbol){.name = cursor_u32(&cursor)};
    if (object->address_size == 4) {
        symbol->value = cursor_u32(&cursor);
        symbol->size = cursor_u32(&cursor);
    }
    symbol->info = cursor_u8(&cursor);
    cursor_skip(&cursor, 1); /* visibility */
    uint32_t section = cursor_u16(&cursor);
    if (object->address_size == 8) {
        symbol->value = cursor_u64(&cursor);
        symbol->size = cursor_u64(&cursor);
    }
    if (section == SHN_XINDEX) {
        struct cursor large =
            cursor_at(reader->large_indexes, index * sizeof(Elf32_Word), object->big_endian);
        section = cursor_u32(&large);
    } else if (section >= SHN_LORESERVE) {
        section = SHN_UNDEF;
    }
    if (object->lacks_sections) {
        symbol->section = section == SHN_UNDEF ? NULL : segment_of(object, symbol);
    } else if (section != SHN_UNDEF && section < object->headers.count) {
        symbol->section = &object->headers.items[section];
        symbol->value += object->is_relocatable ? symbol->section->address : 0;
    }
    return !cursor.failed;
}

/* On big-endian 64-bit PowerPC a function's symbol names a descriptor that holds its address. */
static void follow_descriptor(const struct object *object, struct span descriptors,
                              const interval_list *code, struct elf_symbol *symbol,
                              struct interval *bounds)
{
    struct cursor cursor =
        cursor_at(descriptors, symbol->value - symbol->section->address, object->big_endian);
    symbol->value = cursor_u64(&cursor);
    const struct interval *range = intervals_find(code, symbol->value);
    if (range && !cursor.failed)
        *bounds = *range;
}

/* Mapping symbols ($x, $d) and the assembler's local labels mark places, not functions. */
static bool is_marker(const char *name)
{
    return name[0] == '$' || (name[0] == '.' && name[1] == 'L');
}

static enum symbol_strength strength_of(uint8_t info)
{
    if (ELF64_ST_TYPE(info) == STT_NOTYPE)
        return SYMBOL_UNTYPED;
    if (ELF64_ST_BIND(info) == STB_LOCAL)
        return SYMBOL_LOCAL;
    return ELF64_ST_BIND(info) == STB_WEAK ? SYMBOL_WEAK : SYMBOL_GLOBAL;
}

/* A table of nothing but imports is small, so a large one need not be read. */
bool elf_exports_code(const struct object *object)
{
    enum { SYMBOLS_AT_ONCE = 256 };
    const struct section *table = &object->dynamic_symbols.entries;
    struct symbol_reader reader = {.object = object,
                                   .entry_size = object->address_size == 8 ? sizeof(Elf64_Sym)
                                                                           : sizeof(Elf32_Sym)};
    if (table->size > 128 * KIB)
        return true;
    const uint64_t part_size = SYMBOLS_AT_ONCE * reader.entry_size;
    for (uint64_t start = reader.entry_size; start < table->size; start += part_size) {
        CLEANUP(buffer_deinit) struct buffer storage = {0};
        struct error ignored;
        struct elf_symbol symbol;
        if (!source_view(&object->source, table->offset + start,
                         MIN(table->size - start, part_size), "", &storage, &reader.entries,
                         &ignored))
            return true;
        for (uint64_t index = 0; elf_symbol_at(&reader, index, &symbol); index++)
            if (symbol.section &&
                (ELF64_ST_TYPE(symbol.info) == STT_FUNC ||
                 (symbol.section->is_code && ELF64_ST_TYPE(symbol.info) != STT_SECTION)))
                return true;
    }
    return false;
}

bool elf_read_symbols(const struct object *object, const struct symbol_table *table,
                      struct span descriptors, symbol_list *out)
{
    const struct symbol_reader reader = symbol_reader_for(object, table);
    const struct span strings = object_bytes(object, table->strings);
    CLEANUP(intervals_deinit) interval_list code = {0};
    CLEANUP(symbols_deinit) symbol_list data = {0};
    if (descriptors.size && !object_code_ranges(object, &code))
        return false;
    struct elf_symbol symbol;
    for (uint64_t index = 1; elf_symbol_at(&reader, index, &symbol); index++) {
        const uint8_t type = ELF64_ST_TYPE(symbol.info);
        const bool is_function = type == STT_FUNC || type == STT_GNU_IFUNC;
        if (!symbol.section || (!is_function && type != STT_NOTYPE && type != STT_OBJECT))
            continue;
        struct interval bounds = {0};
        if (symbol.section->is_code)
            bounds = (struct interval){symbol.section->address,
                                       symbol.section->address + symbol.section->size, 0};
        else if (descriptors.size && type != STT_OBJECT &&
                 strcmp(elf_section_name(object, symbol.section), ".opd") == 0)
            follow_descriptor(object, descriptors, &code, &symbol, &bounds);
        symbol.value &= ~elf_mode_bit(object);
        if (symbol.value < bounds.start || symbol.value >= bounds.end)
            continue;
        const char *name = span_name(strings, symbol.name);
        if (!name[0] || (!is_function && is_marker(name)))
            continue;
        const uint64_t end = symbol.size && symbol.size < bounds.end - symbol.value
                                 ? symbol.value + symbol.size
                                 : bounds.end;
        symbol_list *list = type == STT_OBJECT ? &data : out;
        if (!vector_push(list, (struct symbol){name, symbol.value, end, symbol.size != 0,
                                               strength_of(symbol.info)}))
            return false;
    }
    return add_data_in_code(&data, out);
}

/* Only code has addresses in an object file. */
bool elf_read_variables(const struct object *object, const struct symbol_table *table,
                        symbol_list *out)
{
    const struct symbol_reader reader = symbol_reader_for(object, table);
    const struct span strings = object_bytes(object, table->strings);
    struct elf_symbol symbol;
    for (uint64_t index = 1; !object->is_relocatable && elf_symbol_at(&reader, index, &symbol);
         index++) {
        const char *name = span_name(strings, symbol.name);
        if (!symbol.section || ELF64_ST_TYPE(symbol.info) != STT_OBJECT || !name[0] ||
            symbol.size > UINT64_MAX - symbol.value)
            continue;
        if (!vector_push(out, (struct symbol){name, symbol.value, symbol.value + symbol.size, true,
                                              strength_of(symbol.info)}))
            return false;
    }
    return true;
}

uint64_t elf_mode_bit(const struct object *object)
{
    return object->format == FORMAT_ELF &&
           (object->machine == EM_ARM || object->machine == EM_MIPS);
}
