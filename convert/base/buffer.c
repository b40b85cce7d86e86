#include "convert/base/buffer.h"

#include "convert/base/vector.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_deinit(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    if (vector_grow(&buffer->data, &buffer->capacity, buffer->size, extra, 1))
        return true;
    buffer->failed = true;
    return false;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0 || !buffer_reserve(buffer, size))
        return;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    size_t room = 128;
    while (buffer_reserve(buffer, room)) {
        va_list arguments;
        va_start(arguments, format);
        const int size = vsnprintf((char *)buffer->data + buffer->size, room, format, arguments);
        va_end(arguments);
        if (size < 0 || (size_t)size < room) {
            buffer->size += (size_t)MAX(size, 0);
            return;
        }
        room = (size_t)size + 1;
    }
}

void buffer_uint(struct buffer *buffer, size_t size, uint64_t value)
{
    if (!buffer_reserve(buffer, sizeof value))
        return;
    /* Storing all eight bytes lets the copy have a constant size. */
    store_uint(buffer->data + buffer->size, sizeof value, buffer->big_endian,
               buffer->big_endian ? value << (64 - 8 * size) : value);
    buffer->size += size;
}

void buffer_align(struct buffer *buffer, size_t alignment)
{
    while (buffer->size % alignment && !buffer->failed)
        buffer_uint(buffer, 1, 0);
}

const char *buffer_string(struct buffer *buffer)
{
    if (!buffer_reserve(buffer, 1))
        return "";
    buffer->data[buffer->size] = 0;
    return (const char *)buffer->data;
}
