/*
 * Bounds-checked reading. A read past the end gives zero, and the cursor remembers it, so a
 * parser reads straight down and checks `failed` once a record.
 */
#pragma once

#include "convert/base/common.h"

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

enum { LEB_MORE = 0x80, LEB_BITS = 0x7f, LEB_SIGN = 0x40, LEB_MAX_SIZE = 10 };

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
    bool big_endian;
    bool failed;
};

static ALWAYS_INLINE void cursor_fail(struct cursor *cursor)
{
    cursor->at = cursor->end;
    cursor->failed = true;
}

/* A cursor `offset` bytes into `span`; a failed one if that is outside. */
static ALWAYS_INLINE struct cursor cursor_at(struct span span, uint64_t offset, bool big_endian)
{
    const uint8_t *data = span.data ? span.data : (const uint8_t *)"";
    const bool outside = offset > span.size;
    return (struct cursor){data + (outside ? span.size : offset), data + span.size, big_endian,
                           outside};
}

static ALWAYS_INLINE size_t cursor_left(const struct cursor *cursor)
{
    return (size_t)(cursor->end - cursor->at);
}

static ALWAYS_INLINE void cursor_skip(struct cursor *cursor, uint64_t size)
{
    if (LIKELY(size <= cursor_left(cursor)))
        cursor->at += size;
    else
        cursor_fail(cursor);
}

/* Steps over `size` bytes and returns a cursor confined to them. */
static ALWAYS_INLINE struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    struct cursor part = *cursor;
    cursor_skip(cursor, size);
    part.end = cursor->at;
    if (cursor->failed)
        cursor_fail(&part);
    return part;
}

/* Decodes an unsigned integer of at most 8 bytes that is known to be in bounds. */
static ALWAYS_INLINE uint64_t load_uint(const uint8_t *bytes, size_t size, bool big_endian)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    if (UNLIKELY(big_endian != HOST_IS_BIG_ENDIAN))
        value = __builtin_bswap64(value);
    return UNLIKELY(big_endian) && size ? value >> (64 - 8 * size) : value;
}

static ALWAYS_INLINE void store_uint(uint8_t *bytes, size_t size, bool big_endian, uint64_t value)
{
    if (UNLIKELY(big_endian) && size)
        value <<= 64 - 8 * size;
    if (UNLIKELY(big_endian != HOST_IS_BIG_ENDIAN))
        value = __builtin_bswap64(value);
    memcpy(bytes, &value, size);
}

static ALWAYS_INLINE uint64_t cursor_fixed(struct cursor *cursor, size_t size)
{
    if (UNLIKELY(size > sizeof(uint64_t) || cursor_left(cursor) < size)) {
        cursor_fail(cursor);
        return 0;
    }
    cursor->at += size;
    return load_uint(cursor->at - size, size, cursor->big_endian);
}

static ALWAYS_INLINE uint8_t cursor_u8(struct cursor *cursor)
{
    if (LIKELY(cursor->at < cursor->end))
        return *cursor->at++;
    cursor->failed = true;
    return 0;
}

static ALWAYS_INLINE uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_fixed(cursor, sizeof(uint16_t));
}

static ALWAYS_INLINE uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_fixed(cursor, sizeof(uint32_t));
}

static ALWAYS_INLINE uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_fixed(cursor, sizeof(uint64_t));
}

/* An integer whose size is known only at run time. It is cut from a word, to spare a branch. */
static ALWAYS_INLINE uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
    static const uint64_t masks[] = {0,          0xff,         0xffff,         0xffffff,
                                     0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff,
                                     UINT64_MAX};
    if (UNLIKELY(size > sizeof(uint64_t) || cursor_left(cursor) < sizeof(uint64_t) ||
                 cursor->big_endian))
        return cursor_fixed(cursor, size);
    cursor->at += size;
    return load_uint(cursor->at - size, sizeof(uint64_t), false) & masks[size];
}

static ALWAYS_INLINE uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint8_t byte = cursor_u8(cursor);
    uint64_t value = byte & LEB_BITS;
    uint32_t shift = 7;
    while (UNLIKELY(byte & LEB_MORE)) {
        byte = cursor_u8(cursor);
        if (shift < 64) {
            value |= (uint64_t)(byte & LEB_BITS) << shift;
            shift += 7;
        }
    }
    if (is_signed && shift < 64)
        value |= (0 - (uint64_t)((byte & LEB_SIGN) != 0)) << shift;
    return value;
}

static ALWAYS_INLINE uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb(cursor, false);
}

static ALWAYS_INLINE int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb(cursor, true);
}

/* A NUL-terminated string; the empty string on failure. */
static ALWAYS_INLINE struct text cursor_string(struct cursor *cursor)
{
    const struct text text = span_string((struct span){cursor->at, cursor_left(cursor)}, 0);
    if (UNLIKELY(!text.data)) {
        cursor_fail(cursor);
        return (struct text){"", 0};
    }
    cursor->at += text.size + 1;
    return text;
}
