#include "convert/go/memory.h"

#include <elf.h>

/* A pointer in a chain of Mach-O fixups has its target in these bits, and the chain above them. */
#define CHAINED_TARGET_MASK ((UINT64_C(1) << 36) - 1)

static bool read_addends(struct go_memory *memory, struct span entries)
{
    const size_t word = memory->object->address_size;
    struct cursor cursor = cursor_at(entries, 0, memory->object->big_endian);
    while (cursor_left(&cursor)) {
        const uint64_t place = cursor_uint(&cursor, word);
        const uint64_t info = cursor_uint(&cursor, word);
        const uint64_t addend = cursor_uint(&cursor, word);
        const uint64_t symbol = word == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
        if (symbol == STN_UNDEF && addend && !table_set(&memory->addends, place, addend))
            return false;
    }
    return true;
}

bool go_memory_init(struct go_memory *memory, const struct object *object)
{
    *memory = (struct go_memory){.object = object};
    if (object->format != FORMAT_ELF)
        return true;
    if (object->lacks_sections)
        return read_addends(memory, object_bytes(object, object->relocations));
    uint64_t unread = object->source.size; /* sections could overlap */
    VECTOR_EACH (header, &object->headers) {
        if (header->type != SHT_RELA || !(header->flags & SHF_ALLOC) || header->size > unread ||
            !fits_within(header->offset, header->size, object->source.size))
            continue;
        unread -= header->size;
        if (!read_addends(memory,
                          (struct span){object->source.memory + header->offset, header->size}))
            return false;
    }
    return true;
}

void go_memory_deinit(struct go_memory *memory)
{
    table_deinit(&memory->addends);
}

struct span go_memory_at(const struct go_memory *memory, uint64_t address)
{
    const struct source *source = &memory->object->source;
    VECTOR_EACH (segment, &memory->object->segments) {
        const uint64_t skipped = address - segment->address;
        if (segment->has_offset && skipped < segment->size &&
            fits_within(segment->offset, segment->size, source->size))
            return (struct span){source->memory + segment->offset + skipped,
                                 segment->size - skipped};
    }
    return (struct span){0};
}

uint64_t go_memory_number(const struct go_memory *memory, uint64_t address, uint64_t index)
{
    const struct object *object = memory->object;
    struct cursor cursor =
        cursor_at(go_memory_at(memory, address), index * object->address_size, object->big_endian);
    return cursor_uint(&cursor, object->address_size);
}

uint64_t go_memory_pointer(const struct go_memory *memory, uint64_t address, uint64_t index)
{
    const struct object *object = memory->object;
    const uint64_t stored = go_memory_number(memory, address, index);
    /* lld leaves 0 where a relocation has an addend. */
    if (object->format == FORMAT_ELF)
        return stored ?: table_get(&memory->addends, address + index * object->address_size);
    /* Chained fixups hold either an address or an offset from the base. */
    const uint64_t target = stored & CHAINED_TARGET_MASK;
    return target && target < object->base ? object->base + target : target;
}
