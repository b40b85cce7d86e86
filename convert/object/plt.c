/* A stub jumps through a slot of the GOT, and the relocation of that slot names it. */
#include "convert/object/plt.h"

#include "convert/base/cursor.h"
#include "convert/base/table.h"

#include <elf.h>

/* What objdump has for the symbol of a relocation that has none. */
#define NO_SYMBOL "*ABS*"

#define X86_ENDBR64 "\xf3\x0f\x1e\xfa"
#define X86_BND "\xf2"
#define X86_JUMP_THROUGH_SLOT "\xff\x25"
#define X86_PUSH "\x68"
#define X86_MOVE_TO_R11D "\x41\xbb"

#define A64_BTI_C 0xd503245fU
#define A64_AUTIA1716 0xd503219fU
#define A64_NOP 0xd503201fU
#define A64_BRK 0xd4200000U
#define A64_BRK_OPERAND 0x001fffe0U
#define A64_BR_X17 0xd61f0220U
#define A64_ADRP_X16 0x90000010U
#define A64_ADRP_OPERAND 0x60ffffe0U
#define A64_LDR_X17_X16 0xf9400211U
#define A64_ADD_X16_X16 0x91000210U
#define A64_IMMEDIATE_12 0x003ffc00U

enum { X86_SHORT_STUB_SIZE = 8, X86_LONG_STUB_SIZE = 16 };
enum { A64_INSTRUCTION_SIZE = 4, A64_LONG_STUB_SIZE = 24, A64_PAGE_SIZE = 4096 };

struct jump {
    uint64_t slot;
    uint64_t size; /* of the whole stub; 0 if this is not one */
};

struct machine {
    uint32_t number;
    uint32_t alignment;
    struct jump (*decode)(struct cursor code, uint64_t address);
    uint32_t jump_slot, global_data, indirect; /* types of relocation */
};

static bool skip_bytes(struct cursor *code, const char *bytes)
{
    const size_t size = strlen(bytes);
    const bool matches = cursor_left(code) >= size && memcmp(code->at, bytes, size) == 0;
    cursor_skip(code, matches ? size : 0);
    return matches;
}

static struct jump decode_x86(struct cursor code, uint64_t address)
{
    const uint8_t *start = code.at;
    const bool has_landing_pad = skip_bytes(&code, X86_ENDBR64);
    /* mold passes the stub's number in a register, where other linkers push it afterwards. */
    const bool has_number = skip_bytes(&code, X86_MOVE_TO_R11D);
    cursor_skip(&code, has_number ? sizeof(uint32_t) : 0);
    skip_bytes(&code, X86_BND);
    if (!skip_bytes(&code, X86_JUMP_THROUGH_SLOT))
        return (struct jump){0};
    const int64_t distance = (int32_t)cursor_u32(&code);
    const uint64_t slot = address + (uint64_t)(code.at - start) + (uint64_t)distance;
    const bool is_long = has_landing_pad || has_number || skip_bytes(&code, X86_PUSH);
    return (struct jump){slot, is_long ? X86_LONG_STUB_SIZE : X86_SHORT_STUB_SIZE};
}

/* The bits of `operand` may be any. */
static bool skip_instruction(struct cursor *code, uint32_t instruction, uint32_t operand)
{
    struct cursor ahead = *code;
    const bool matches = (cursor_u32(&ahead) & ~operand) == instruction;
    cursor_skip(code, matches ? A64_INSTRUCTION_SIZE : 0);
    return matches;
}

/* ADRP has a signed count of pages: its low 2 bits at bit 29, and the other 19 at bit 5. */
static uint64_t page_of_adrp(uint32_t adrp, uint64_t address)
{
    const uint64_t sign = 1U << 20;
    const uint64_t pages = (adrp >> 29 & 3) | (adrp >> 5 & 0x7ffff) << 2;
    return (address / A64_PAGE_SIZE + (pages ^ sign) - sign) * A64_PAGE_SIZE;
}

static struct jump decode_aarch64(struct cursor code, uint64_t address)
{
    const uint8_t *start = code.at;
    if (skip_instruction(&code, A64_BTI_C, 0))
        address += A64_INSTRUCTION_SIZE;
    const uint32_t adrp = cursor_u32(&code);
    const uint32_t load = cursor_u32(&code);
    /* Only the loader needs the slot's address, so mold leaves this out in .plt.got. */
    skip_instruction(&code, A64_ADD_X16_X16, A64_IMMEDIATE_12);
    skip_instruction(&code, A64_AUTIA1716, 0);
    if ((adrp & ~A64_ADRP_OPERAND) != A64_ADRP_X16 ||
        (load & ~A64_IMMEDIATE_12) != A64_LDR_X17_X16 || !skip_instruction(&code, A64_BR_X17, 0))
        return (struct jump){0};
    for (bool is_padded = true; is_padded && code.at - start < A64_LONG_STUB_SIZE;)
        is_padded = skip_instruction(&code, A64_NOP, 0) ||
                    skip_instruction(&code, A64_BRK, A64_BRK_OPERAND);
    const uint64_t words = (load & A64_IMMEDIATE_12) >> __builtin_ctz(A64_IMMEDIATE_12);
    return (struct jump){page_of_adrp(adrp, address) + words * sizeof(Elf64_Addr),
                         (uint64_t)(code.at - start)};
}

static const struct machine *machine_of(const struct object *object)
{
    static const struct machine machines[] = {
        {EM_X86_64, X86_SHORT_STUB_SIZE, decode_x86, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT,
         R_X86_64_IRELATIVE},
        {EM_AARCH64, A64_INSTRUCTION_SIZE, decode_aarch64, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT,
         R_AARCH64_IRELATIVE},
    };
    for (size_t i = 0; i < COUNT_OF(machines); i++)
        if (machines[i].number == object->machine && object->address_size == sizeof(Elf64_Addr))
            return &machines[i];
    return NULL;
}

void plt_note_section(struct object *object, uint32_t index, const char *name)
{
    static const char *const names[PLT_PART_COUNT] = {[PLT_LAZY] = ".plt",
                                                      [PLT_SECOND] = ".plt.sec",
                                                      [PLT_EAGER] = ".plt.got",
                                                      [PLT_RELOCATIONS] = ".rela.plt",
                                                      [PLT_OTHER_RELOCATIONS] = ".rela.dyn"};
    const struct section_header *header = &object->headers.items[index];
    if (object->is_relocatable || !machine_of(object) ||
        !fits_within(header->offset, header->size, object->source.size))
        return;
    for (enum plt_part part = 0; part < PLT_PART_COUNT; part++) {
        const bool is_right_kind = part < PLT_RELOCATIONS
                                       ? header->type == SHT_PROGBITS && header->is_code
                                       : header->type == SHT_RELA;
        if (is_right_kind && strcmp(name, names[part]) == 0)
            object->plt[part] =
                (struct section){.offset = header->offset, .size = header->size, .index = index};
    }
}

bool plt_has_stubs(const struct object *object)
{
    const struct section *plt = object->plt;
    return object->dynamic_symbols.entries.size &&
           (plt[PLT_RELOCATIONS].size || plt[PLT_SECOND].size || plt[PLT_EAGER].size);
}

/* Gives each slot that can hold a function the file offset of what its relocation says of it. */
static bool index_slots(const struct object *object, struct section relocations,
                        struct table *slots)
{
    const struct machine *machine = machine_of(object);
    struct cursor cursor = cursor_at(object_bytes(object, relocations), 0, object->big_endian);
    while (cursor_left(&cursor) >= sizeof(Elf64_Rela)) {
        const uint64_t slot = cursor_u64(&cursor);
        const uint64_t position = (uint64_t)(cursor.at - object->source.memory);
        const uint64_t type = ELF64_R_TYPE(cursor_u64(&cursor));
        cursor_skip(&cursor, sizeof(Elf64_Sxword));
        const bool may_be_function =
            type == machine->jump_slot || type == machine->global_data || type == machine->indirect;
        if (may_be_function && !table_set(slots, slot, position))
            return false;
    }
    return true;
}

/* The name is empty if the symbol is damaged. */
static struct stub read_target(const struct object *object, uint64_t position)
{
    const struct symbol_table *table = &object->dynamic_symbols;
    const struct span file = {object->source.memory, object->source.size};
    struct cursor relocation = cursor_at(file, position, object->big_endian);
    const uint64_t index = ELF64_R_SYM(cursor_u64(&relocation));
    struct cursor symbol = cursor_at(object_bytes(object, table->entries),
                                     index * sizeof(Elf64_Sym), object->big_endian);
    const char *name = span_name(object_bytes(object, table->strings), cursor_u32(&symbol));
    if (index == STN_UNDEF)
        return (struct stub){.target = NO_SYMBOL, .addend = cursor_u64(&relocation)};
    /* Beside a symbol the addend is no offset: ld's -z mark-plt keeps the stub's address there. */
    return (struct stub){.target = symbol.failed ? "" : name};
}

static bool read_section(const struct object *object, struct section section,
                         const struct table *slots, stub_list *out)
{
    const struct machine *machine = machine_of(object);
    const struct span code = object_bytes(object, section);
    for (uint64_t offset = 0; offset < code.size;) {
        const uint64_t address = object->headers.items[section.index].address + offset;
        /* Instructions are little-endian even where data is not. */
        const struct jump jump = machine->decode(cursor_at(code, offset, false), address);
        const bool is_whole = jump.size && fits_within(offset, jump.size, code.size);
        const uint64_t position = is_whole ? table_get(slots, jump.slot) : 0;
        offset += position ? jump.size : machine->alignment;
        if (!position)
            continue;
        struct stub stub = read_target(object, position);
        stub.start = address;
        stub.end = address + jump.size;
        if (stub.target[0] && !vector_push(out, stub))
            return false;
    }
    return true;
}

bool plt_read_stubs(const struct object *object, stub_list *out)
{
    CLEANUP(table_deinit) struct table slots = {0};
    if (!plt_has_stubs(object))
        return true;
    for (enum plt_part part = PLT_RELOCATIONS; part < PLT_PART_COUNT; part++)
        if (!index_slots(object, object->plt[part], &slots))
            return false;
    for (enum plt_part part = 0; part < PLT_RELOCATIONS; part++)
        if (!read_section(object, object->plt[part], &slots, out))
            return false;
    return true;
}
