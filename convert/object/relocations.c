#include "convert/object/relocations.h"

#include "convert/object/elf_symbols.h"

#include <elf.h>

/* These are newer than some C libraries. */
enum { SECTION_TYPE_CREL = 0x40000014, RISCV_SET_ULEB128 = 60, RISCV_SUB_ULEB128 = 61 };

enum { CREL_SHIFT_MASK = 3, CREL_HAS_ADDENDS = 4, CREL_COUNT_SHIFT = 3 };
enum { CREL_NEW_SYMBOL = 1, CREL_NEW_TYPE = 2, CREL_NEW_ADDEND = 4 };

/* Every machine has this type, which does nothing. */
enum { TYPE_NONE = 0 };

/* The width of a field that is a ULEB128 number. It keeps the length that the assembler gave it. */
enum { ULEB = 0 };

/* What is skipped only locates variables: thread-local ones, or those at a base register. */
enum operation { SKIP, SET, ADD, SUBTRACT };

struct rule {
    uint32_t machine;
    uint32_t type;
    enum operation operation;
    uint8_t bits;
};

static const struct rule rules[] = {
    {EM_X86_64, R_X86_64_32, SET, 32},
    {EM_X86_64, R_X86_64_64, SET, 64},
    {EM_X86_64, R_X86_64_32S, SET, 32},
    {EM_X86_64, R_X86_64_DTPOFF32, SKIP, 32},
    {EM_X86_64, R_X86_64_DTPOFF64, SKIP, 64},
    {EM_AARCH64, R_AARCH64_ABS32, SET, 32},
    {EM_AARCH64, R_AARCH64_ABS64, SET, 64},
    {EM_AARCH64, R_AARCH64_TLS_DTPREL, SKIP, 64},
    {EM_386, R_386_32, SET, 32},
    {EM_386, R_386_TLS_LDO_32, SKIP, 32},
    {EM_386, R_386_GOTOFF, SKIP, 32},
    {EM_ARM, R_ARM_ABS32, SET, 32},
    {EM_ARM, R_ARM_TLS_LDO32, SKIP, 32},
    {EM_ARM, R_ARM_SBREL32, SKIP, 32},
    {EM_PPC64, R_PPC64_ADDR32, SET, 32},
    {EM_PPC64, R_PPC64_ADDR64, SET, 64},
    {EM_PPC64, R_PPC64_DTPREL64, SKIP, 64},
    {EM_PPC64, R_PPC64_TOC, SKIP, 64},
    {EM_S390, R_390_32, SET, 32},
    {EM_S390, R_390_64, SET, 64},
    {EM_S390, R_390_TLS_LDO32, SKIP, 32},
    {EM_S390, R_390_TLS_LDO64, SKIP, 64},
    {EM_RISCV, R_RISCV_32, SET, 32},
    {EM_RISCV, R_RISCV_64, SET, 64},
    {EM_RISCV, R_RISCV_ADD8, ADD, 8},
    {EM_RISCV, R_RISCV_ADD16, ADD, 16},
    {EM_RISCV, R_RISCV_ADD32, ADD, 32},
    {EM_RISCV, R_RISCV_ADD64, ADD, 64},
    {EM_RISCV, R_RISCV_SUB6, SUBTRACT, 6},
    {EM_RISCV, R_RISCV_SUB8, SUBTRACT, 8},
    {EM_RISCV, R_RISCV_SUB16, SUBTRACT, 16},
    {EM_RISCV, R_RISCV_SUB32, SUBTRACT, 32},
    {EM_RISCV, R_RISCV_SUB64, SUBTRACT, 64},
    {EM_RISCV, RISCV_SUB_ULEB128, SUBTRACT, ULEB},
    {EM_RISCV, R_RISCV_SET6, SET, 6},
    {EM_RISCV, R_RISCV_SET8, SET, 8},
    {EM_RISCV, R_RISCV_SET16, SET, 16},
    {EM_RISCV, R_RISCV_SET32, SET, 32},
    {EM_RISCV, RISCV_SET_ULEB128, SET, ULEB},
    {EM_RISCV, R_RISCV_TLS_DTPREL32, SKIP, 32},
    {EM_RISCV, R_RISCV_TLS_DTPREL64, SKIP, 64},
};

struct relocation {
    uint64_t offset;
    uint64_t addend;
    uint32_t symbol;
    uint32_t type;
};

struct relocation_reader {
    struct cursor cursor;
    uint64_t left;
    size_t word;
    bool is_compact;
    bool has_addends; /* else each is in the field that it relocates */
    uint8_t offset_shift;
    struct relocation current;
};

static const struct rule *rule_for(uint32_t machine, uint32_t type)
{
    static const struct rule nothing = {.operation = SKIP};
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (rules[i].machine == machine && rules[i].type == type)
            return &rules[i];
    /* 64-bit MIPS packs its entries in another way, in which any of them can look like this. */
    return type == TYPE_NONE && machine != EM_MIPS ? &nothing : NULL;
}

/* The first table of relocations for `section`, from the header at `first` on. */
static const struct section_header *find_table(const struct object *object,
                                               const struct section *section, size_t first)
{
    if (object->format != FORMAT_ELF || !object->is_relocatable || section->size == 0)
        return NULL;
    for (size_t index = first; index < object->headers.count; index++) {
        const struct section_header *header = &object->headers.items[index];
        const bool is_table = header->type == SHT_RELA || header->type == SHT_REL ||
                              header->type == SECTION_TYPE_CREL;
        if (is_table && header->info == section->index)
            return header;
    }
    return NULL;
}

/* A table that is outside the file gives a reader whose cursor has failed. */
static struct relocation_reader reader_for(const struct object *object,
                                           const struct section_header *table)
{
    struct cursor file = cursor_at((struct span){object->source.memory, object->source.size},
                                   table->offset, object->big_endian);
    struct relocation_reader reader = {.cursor = cursor_take(&file, table->size),
                                       .word = object->address_size,
                                       .is_compact = table->type == SECTION_TYPE_CREL,
                                       .has_addends = table->type == SHT_RELA};
    if (reader.is_compact) {
        const uint64_t header = cursor_uleb(&reader.cursor);
        reader.left = header >> CREL_COUNT_SHIFT;
        reader.has_addends = header & CREL_HAS_ADDENDS;
        reader.offset_shift = header & CREL_SHIFT_MASK;
    } else {
        reader.left = table->size / (reader.word * (reader.has_addends ? 3 : 2));
    }
    return reader;
}

static void read_plain(struct relocation_reader *reader)
{
    struct relocation *entry = &reader->current;
    entry->offset = cursor_uint(&reader->cursor, reader->word);
    const uint64_t info = cursor_uint(&reader->cursor, reader->word);
    entry->symbol = (uint32_t)(reader->word == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info));
    entry->type = (uint32_t)(reader->word == 8 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info));
    if (reader->has_addends)
        entry->addend = cursor_uint(&reader->cursor, reader->word);
}

/* CREL stores differences. Flags below the offset's say which other members have one. */
static void read_compact(struct relocation_reader *reader)
{
    struct relocation *entry = &reader->current;
    struct cursor *cursor = &reader->cursor;
    const uint32_t flag_bits = reader->has_addends ? 3 : 2;
    const uint8_t first = cursor_u8(cursor);
    uint64_t step = (uint64_t)(first & LEB_BITS) >> flag_bits;
    if (first & LEB_MORE)
        step |= cursor_uleb(cursor) << (7 - flag_bits);
    entry->offset += step << reader->offset_shift;
    if (reader->word == 4)
        entry->offset &= UINT32_MAX;
    if (first & CREL_NEW_SYMBOL)
        entry->symbol += (uint32_t)cursor_sleb(cursor);
    if (first & CREL_NEW_TYPE)
        entry->type += (uint32_t)cursor_sleb(cursor);
    if (reader->has_addends && first & CREL_NEW_ADDEND)
        entry->addend += (uint64_t)cursor_sleb(cursor);
}

static bool read_next(struct relocation_reader *reader)
{
    if (reader->left == 0)
        return false;
    reader->left--;
    if (reader->is_compact)
        read_compact(reader);
    else
        read_plain(reader);
    return !reader->cursor.failed;
}

static uint64_t combine(enum operation operation, uint64_t stored, uint64_t value)
{
    return operation == SET ? value : operation == ADD ? stored + value : stored - value;
}

/* The first of a pair may overflow the field. The second brings it back, so both just wrap. */
static bool patch_uleb(uint8_t *field, size_t room, enum operation operation, uint64_t value)
{
    struct cursor cursor = cursor_at((struct span){field, MIN(room, LEB_MAX_SIZE)}, 0, false);
    uint64_t result = combine(operation, cursor_uleb(&cursor), value);
    for (; field < cursor.at; field++, result >>= 7)
        *field = (uint8_t)((*field & LEB_MORE) | (result & LEB_BITS));
    return !cursor.failed;
}

/* False if the field needs more than `room` bytes. */
static bool patch(uint8_t *field, size_t room, bool big_endian, enum operation operation,
                  uint8_t bits, uint64_t value)
{
    if (bits == ULEB)
        return patch_uleb(field, room, operation, value);
    const size_t size = align_up(bits, CHAR_BIT) / CHAR_BIT;
    if (size > room)
        return false;
    const uint64_t mask = UINT64_MAX >> (64 - bits);
    const uint64_t stored = load_uint(field, size, big_endian);
    const uint64_t result = combine(operation, stored, value);
    store_uint(field, size, big_endian, (stored & ~mask) | (result & mask));
    return true;
}

static bool fail_unknown(const struct object *object, uint32_t type, struct error *error)
{
    return fail(error, ERROR_DAMAGED, "relocation type %u of %s is not supported", type,
                object->arch);
}

bool elf_needs_relocation(const struct object *object, const struct section *section)
{
    return find_table(object, section, 0) != NULL;
}

bool elf_can_relocate(const struct object *object, const struct section *section,
                      struct error *error)
{
    const struct section_header *table = find_table(object, section, 0);
    if (!table)
        return true;
    if (table->flags & SHF_COMPRESSED)
        return fail(error, ERROR_DAMAGED, "compressed relocations are not supported");
    if (find_table(object, section, (size_t)(table - object->headers.items) + 1))
        return fail(error, ERROR_DAMAGED, "several tables of relocations are not supported");
    for (struct relocation_reader reader = reader_for(object, table); read_next(&reader);)
        if (!rule_for(object->machine, reader.current.type))
            return fail_unknown(object, reader.current.type, error);
    return true;
}

bool elf_relocate(const struct object *object, const struct section *section, uint8_t *data,
                  size_t size, struct error *error)
{
    if (!elf_can_relocate(object, section, error))
        return false;
    const struct symbol_reader symbols = symbol_reader_for(object, &object->symbols);
    struct relocation_reader reader = reader_for(object, find_table(object, section, 0));
    while (read_next(&reader)) {
        const struct relocation *entry = &reader.current;
        const struct rule *rule = rule_for(object->machine, entry->type);
        if (!rule)
            return fail_unknown(object, entry->type, error);
        if (rule->operation == SKIP)
            continue;
        const enum operation operation =
            rule->operation == SET && !reader.has_addends ? ADD : rule->operation;
        struct elf_symbol symbol;
        if (entry->offset >= size || !elf_symbol_at(&symbols, entry->symbol, &symbol) ||
            !patch(data + entry->offset, size - entry->offset, object->big_endian, operation,
                   rule->bits, symbol.value + entry->addend))
            return fail(error, ERROR_DAMAGED, "a relocation is outside the section or the symbols");
    }
    return !reader.cursor.failed ||
           fail(error, ERROR_DAMAGED, "its relocations are cut short or outside the file");
}
