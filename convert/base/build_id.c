#include "convert/base/build_id.h"

#include "convert/base/text.h"

#include <elf.h>
#include <strings.h>

enum { DASHED_UUID_SIZE = 36, NOTE_ALIGNMENT = 4 };

bool build_id_set(struct build_id *id, const void *bytes, size_t size)
{
    *id = (struct build_id){0};
    if (size > BUILD_ID_MAX_SIZE)
        return false;
    id->size = (uint8_t)size;
    if (size)
        memcpy(id->bytes, bytes, size);
    return true;
}

static struct text without_brackets(struct text text)
{
    static const char *const pairs[] = {"{}", "<>", "()", "[]"};
    for (size_t i = 0; i < COUNT_OF(pairs) && text.size >= 2; i++)
        if (text.data[0] == pairs[i][0] && text.data[text.size - 1] == pairs[i][1])
            return (struct text){text.data + 1, text.size - 2};
    return text;
}

static struct text without_hex_prefix(struct text text)
{
    const bool has_prefix = text.size >= 2 && strncasecmp(text.data, "0x", 2) == 0;
    return has_prefix ? (struct text){text.data + 2, text.size - 2} : text;
}

bool build_id_parse(struct build_id *id, struct text text)
{
    text = without_hex_prefix(without_brackets(text));
    static const char uuid_shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    const bool dashed = text.size == DASHED_UUID_SIZE && memchr(text.data, '-', text.size);
    uint8_t bytes[BUILD_ID_MAX_SIZE];
    size_t size = 0;
    *id = (struct build_id){0};
    for (size_t i = 0; i < text.size; i += 2) {
        if (dashed && uuid_shape[i] == '-' && text.data[i++] != '-')
            return false;
        if (i + 1 == text.size || size == BUILD_ID_MAX_SIZE)
            return false;
        const int high = hex_digit_value(text.data[i]);
        const int low = hex_digit_value(text.data[i + 1]);
        if (high < 0 || low < 0)
            return false;
        bytes[size++] = (uint8_t)(high << 4 | low);
    }
    return 2 * size >= BUILD_ID_MIN_DIGITS && build_id_set(id, bytes, size);
}

struct build_id_text build_id_format(const struct build_id *id)
{
    static const char hex[] = "0123456789abcdef";
    struct build_id_text text = {0};
    for (size_t i = 0; i < MIN(id->size, (size_t)BUILD_ID_MAX_SIZE); i++) {
        text.digits[2 * i] = hex[id->bytes[i] >> 4];
        text.digits[2 * i + 1] = hex[id->bytes[i] & 0xf];
    }
    return text;
}

bool build_id_equal(const struct build_id *left, const struct build_id *right)
{
    return left->size == right->size && memcmp(left->bytes, right->bytes, left->size) == 0;
}

bool find_build_id(struct span bytes, bool big_endian, struct build_id *id)
{
    for (size_t at = 0; at < bytes.size; at += NOTE_ALIGNMENT) {
        struct cursor cursor = cursor_at(bytes, at, big_endian);
        const uint32_t name_size = cursor_u32(&cursor);
        const uint32_t size = cursor_u32(&cursor);
        if (name_size != sizeof ELF_NOTE_GNU || cursor_u32(&cursor) != NT_GNU_BUILD_ID)
            continue;
        const struct cursor name = cursor_take(&cursor, name_size);
        const struct cursor value = cursor_take(&cursor, size);
        if (!cursor.failed && size && memcmp(name.at, ELF_NOTE_GNU, name_size) == 0)
            return build_id_set(id, value.at, size);
    }
    return false;
}
