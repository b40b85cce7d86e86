#include "convert/object/macho_stubs.h"

#include "convert/base/cursor.h"
#include "convert/object/macho.h"

enum { SECTION_TYPE = 0xff, S_SYMBOL_STUBS = 8 };

static uint64_t stub_count(const struct section_header *section)
{
    const bool holds_stubs = section->is_code && (section->flags & SECTION_TYPE) == S_SYMBOL_STUBS;
    return holds_stubs && section->stub_size ? section->size / section->stub_size : 0;
}

bool macho_has_stubs(const struct object *object)
{
    VECTOR_EACH (section, &object->headers)
        if (stub_count(section))
            return object->indirect_symbols.size != 0;
    return false;
}

bool macho_read_stubs(const struct object *object, stub_list *out)
{
    const struct span table = object_bytes(object, object->indirect_symbols);
    uint64_t unclaimed = table.size / sizeof(uint32_t);
    VECTOR_EACH (section, &object->headers) {
        const uint64_t count = stub_count(section);
        /* No two sections share an entry of the table. */
        if (count > unclaimed)
            continue;
        unclaimed -= count;
        struct cursor cursor =
            cursor_at(table, (uint64_t)section->first_stub * sizeof(uint32_t), object->big_endian);
        for (uint64_t i = 0; i < count && cursor_left(&cursor); i++) {
            /* The marks for a local or absolute target are no symbol's index. */
            struct macho_symbol symbol;
            if (!macho_symbol_at(object, cursor_u32(&cursor), &symbol))
                continue;
            const uint64_t start = section->address + i * section->stub_size;
            const struct stub stub = {.target = symbol.name + (symbol.name[0] == '_'),
                                      .start = start,
                                      .end = start + section->stub_size};
            if (stub.target[0] && !vector_push(out, stub))
                return false;
        }
    }
    return true;
}
