/* Attribute forms: how a value is encoded, and what it means. The only decoder of them. */
#pragma once

#include "convert/base/cursor.h"
#include "convert/dwarf/constants.h"

/* What the sizes of forms depend on. */
struct dwarf_format {
    uint8_t version;
    uint8_t address_size;
    uint8_t offset_size;
};

enum value_class {
    VALUE_OTHER,
    VALUE_NUMBER,
    VALUE_ADDRESS,
    VALUE_ADDRESS_INDEX,
    VALUE_ADDRESS_INDEX_OFFSET, /* the index in the high half, an offset in the low half */
    VALUE_RANGES_INDEX,
    VALUE_STRING_INLINE, /* an offset in the section being read */
    VALUE_STRING,
    VALUE_STRING_LINE,
    VALUE_STRING_SUPPLEMENTARY,
    VALUE_STRING_INDEX,
    VALUE_REFERENCE_UNIT,
    VALUE_REFERENCE_SECTION,
    VALUE_REFERENCE_SUPPLEMENTARY,
};

/* Values up to ENCODING_FIXED_16 are a size in bytes. */
enum value_encoding {
    ENCODING_FIXED_16 = 16,
    ENCODING_ULEB,
    ENCODING_SLEB,
    ENCODING_STRING,
    ENCODING_BLOCK1,
    ENCODING_BLOCK2,
    ENCODING_BLOCK4,
    ENCODING_BLOCK_ULEB,
    ENCODING_INDEX_OFFSET,
    ENCODING_INDIRECT,
    ENCODING_UNKNOWN,
};

struct form {
    uint8_t encoding;
    uint8_t class;
};

struct value {
    uint64_t number;
    enum value_class class;
};

struct form form_describe(uint64_t code, struct dwarf_format format);

/* Reads one value. `section` is the start of the section that the cursor is in. */
static ALWAYS_INLINE struct value form_read(struct cursor *cursor, struct form form,
                                            struct dwarf_format format, const uint8_t *section)
{
    if (UNLIKELY(form.encoding == ENCODING_INDIRECT))
        form = form_describe(cursor_uleb(cursor), format);
    struct value value = {0, form.class};
    if (LIKELY(form.encoding <= sizeof(uint64_t))) {
        value.number = cursor_uint(cursor, form.encoding);
        return value;
    }
    switch (form.encoding) {
    case ENCODING_FIXED_16:
        cursor_skip(cursor, ENCODING_FIXED_16);
        break;
    case ENCODING_ULEB:
        value.number = cursor_uleb(cursor);
        break;
    case ENCODING_SLEB:
        value.number = (uint64_t)cursor_sleb(cursor);
        break;
    case ENCODING_STRING:
        value.number = (uint64_t)(cursor->at - section);
        cursor_string(cursor);
        break;
    case ENCODING_BLOCK1:
        cursor_skip(cursor, cursor_u8(cursor));
        break;
    case ENCODING_BLOCK2:
        cursor_skip(cursor, cursor_u16(cursor));
        break;
    case ENCODING_BLOCK4:
        cursor_skip(cursor, cursor_u32(cursor));
        break;
    case ENCODING_BLOCK_ULEB:
        cursor_skip(cursor, cursor_uleb(cursor));
        break;
    case ENCODING_INDEX_OFFSET:
        value.number = cursor_uleb(cursor) << 32;
        value.number |= cursor_u32(cursor);
        break;
    default:
        cursor_fail(cursor);
    }
    return value;
}

/* Reads the length that starts a unit or table, which also tells the size of offsets. */
static inline uint64_t read_initial_length(struct cursor *cursor, uint8_t *offset_size)
{
    const uint32_t length = cursor_u32(cursor);
    *offset_size = length == DWARF64_ESCAPE ? 8 : 4;
    return length == DWARF64_ESCAPE ? cursor_u64(cursor) : length;
}

/* The largest address of this size. Linkers write it, or one less, for code that they dropped. */
static inline uint64_t largest_address(size_t address_size)
{
    return address_size >= 8 ? UINT64_MAX : (UINT64_C(1) << (8 * address_size)) - 1;
}

static inline bool is_tombstone(uint64_t address, size_t address_size)
{
    return address >= largest_address(address_size) - 1;
}
