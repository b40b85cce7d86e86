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

/* These write at most LEB_MAX_SIZE bytes into reserved room, and return the end. */
static ALWAYS_INLINE uint8_t *store_uleb(uint8_t *at, uint64_t value)
{
    for (; value > LEB_BITS; value >>= 7)
        *at++ = (uint8_t)(value | LEB_MORE);
    *at++ = (uint8_t)value;
    return at;
}

static ALWAYS_INLINE uint8_t *store_sleb(uint8_t *at, int64_t value)
{
    for (; value < -LEB_SIGN || value >= LEB_SIGN; value >>= 7)
        *at++ = (uint8_t)(value | LEB_MORE);
    *at++ = (uint8_t)(value & LEB_BITS);
    return at;
}
