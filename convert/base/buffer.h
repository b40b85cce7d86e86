/* Growable bytes. All zeros is an empty buffer. It remembers a failed allocation. */
#pragma once

#include "convert/base/cursor.h"

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool big_endian;
    bool failed;
};

void buffer_deinit(struct buffer *buffer);
bool buffer_grow(struct buffer *buffer, size_t extra);

static inline bool buffer_reserve(struct buffer *buffer, size_t extra)
{
    return LIKELY(buffer->capacity - buffer->size >= extra) || buffer_grow(buffer, extra);
}

static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer->data, buffer->size};
}

static inline struct text buffer_text(const struct buffer *buffer)
{
    return (struct text){(const char *)buffer->data, buffer->size};
}

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);

/* Appends an integer of `size` bytes in the buffer's byte order. */
void buffer_uint(struct buffer *buffer, size_t size, uint64_t value);

/* Appends zeros until the size is a multiple of `alignment`. */
void buffer_align(struct buffer *buffer, size_t alignment);

/* The contents as a C string, valid until the buffer changes. */
const char *buffer_string(struct buffer *buffer);

/* Stores the low 7 or 14 bits without a branch. It always writes two bytes. */
static ALWAYS_INLINE uint8_t *store_short_leb(uint8_t *at, uint64_t value, bool is_long)
{
    at[0] = (uint8_t)((value & LEB_BITS) | (uint32_t)is_long << 7);
    at[1] = (uint8_t)(value >> 7 & LEB_BITS);
    return at + 1 + is_long;
}

/* These return the number's end. They need room for it, and for two bytes at least. */
static ALWAYS_INLINE uint8_t *store_uleb(uint8_t *at, uint64_t value)
{
    if (LIKELY(value < LEB_MORE << 7))
        return store_short_leb(at, value, value > LEB_BITS);
    for (; value > LEB_BITS; value >>= 7)
        *at++ = (uint8_t)(value | LEB_MORE);
    *at++ = (uint8_t)value;
    return at;
}

static ALWAYS_INLINE uint8_t *store_sleb(uint8_t *at, int64_t value)
{
    if (LIKELY((uint64_t)value + (LEB_SIGN << 7) < LEB_MORE << 7))
        return store_short_leb(at, (uint64_t)value, (uint64_t)value + LEB_SIGN > LEB_BITS);
    for (; value < -LEB_SIGN || value >= LEB_SIGN; value >>= 7)
        *at++ = (uint8_t)(value | LEB_MORE);
    *at++ = (uint8_t)(value & LEB_BITS);
    return at;
}

enum { MAX_LEB_BYTES = 10 };

static inline void buffer_byte(struct buffer *buffer, uint8_t value)
{
    if (buffer_reserve(buffer, 1))
        buffer->data[buffer->size++] = value;
}

static inline void buffer_uleb(struct buffer *buffer, uint64_t value)
{
    if (buffer_reserve(buffer, MAX_LEB_BYTES))
        buffer->size = (size_t)(store_uleb(buffer->data + buffer->size, value) - buffer->data);
}

static inline void buffer_sleb(struct buffer *buffer, int64_t value)
{
    if (buffer_reserve(buffer, MAX_LEB_BYTES))
        buffer->size = (size_t)(store_sleb(buffer->data + buffer->size, value) - buffer->data);
}
