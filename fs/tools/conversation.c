#include "fs/tools/conversation.h"

#include "convert/base/system.h"

#include <errno.h>
#include <unistd.h>

#define BLOCK_SIZE (256 * KIB)

static bool send_buffer(struct conversation *conversation, struct buffer *out)
{
    const struct conversation_limits *limits = conversation->limits;
    if (limits && !limits->may_write(limits->context, out->size))
        conversation->write_error = ECANCELED;
    if (out->failed)
        conversation->write_error = ENOMEM;
    if (!conversation->write_error && !write_all(conversation->output, out->data, out->size))
        conversation->write_error = errno;
    out->size = 0;
    return !conversation->write_error;
}

bool conversation_may_hold(struct conversation *conversation, uint64_t bytes)
{
    const struct conversation_limits *limits = conversation->limits;
    if (limits && !limits->may_hold(limits->context, bytes))
        conversation->write_error = ECANCELED;
    return !conversation->write_error;
}

bool conversation_flush(struct conversation *conversation)
{
    return send_buffer(conversation, &conversation->out);
}

bool conversation_flush_if_full(struct conversation *conversation)
{
    return conversation->out.size < BLOCK_SIZE || conversation_flush(conversation);
}

bool conversation_send(struct conversation *conversation, struct buffer *text)
{
    conversation_flush(conversation);
    return send_buffer(conversation, text);
}

bool conversation_read_more(struct conversation *conversation)
{
    struct buffer *in = &conversation->in;
    if (!conversation_flush(conversation))
        return false;
    in->size -= conversation->taken;
    if (conversation->taken)
        memmove(in->data, in->data + conversation->taken, in->size);
    conversation->taken = 0;
    errno = ENOMEM;
    const ssize_t size =
        buffer_reserve(in, BLOCK_SIZE)
            ? TEMP_FAILURE_RETRY(read(conversation->input, in->data + in->size, BLOCK_SIZE))
            : -1;
    if (size < 0)
        conversation->read_error = errno;
    in->size += (size_t)MAX(size, 0);
    return size > 0;
}

struct span conversation_peek(struct conversation *conversation)
{
    enum { MAGIC_SIZE = 8 };
    const struct buffer *in = &conversation->in;
    while (in->size - conversation->taken < MAGIC_SIZE &&
           !(in->size && is_line_end((char)in->data[in->size - 1])) &&
           conversation_read_more(conversation))
        ;
    return (struct span){in->size ? in->data + conversation->taken : NULL,
                         in->size - conversation->taken};
}

/* Gives the last byte of a line, or NULL. */
typedef const uint8_t *newline_finder(const uint8_t *data, size_t size);

static const uint8_t *first_newline(const uint8_t *data, size_t size)
{
    return memchr(data, '\n', size);
}

/* A newline may yet follow a CR that is the last to have arrived. */
static const uint8_t *last_line_end(const uint8_t *data, size_t size)
{
    const uint8_t *newline = memrchr(data, '\n', size);
    while (size > 0 && data[size - 1] == '\r')
        size--;
    return newline ?: memrchr(data, '\r', size);
}

static bool take(struct conversation *conversation, newline_finder *find, struct text *text)
{
    const struct buffer *in = &conversation->in;
    if (!conversation_flush_if_full(conversation))
        return false;
    size_t size = 0;
    for (size_t searched = 0;; searched = size) {
        size = in->size - conversation->taken;
        const uint8_t *newline =
            size > searched ? find(in->data + conversation->taken + searched, size - searched)
                            : NULL;
        if (newline)
            size = (size_t)(newline + 1 - in->data) - conversation->taken;
        const bool is_long = conversation->longest_line && size >= conversation->longest_line;
        if (newline || is_long || !conversation_read_more(conversation))
            break;
    }
    if (size == 0 || conversation->write_error)
        return false;
    *text = (struct text){(const char *)in->data + conversation->taken, size};
    conversation->taken += size;
    return true;
}

bool conversation_next_line(struct conversation *conversation, struct text *line)
{
    return take(conversation, first_newline, line);
}

bool conversation_has_line(const struct conversation *conversation)
{
    const struct buffer *in = &conversation->in;
    return in->size > conversation->taken &&
           first_newline(in->data + conversation->taken, in->size - conversation->taken);
}

bool conversation_next_lines(struct conversation *conversation, struct text *lines)
{
    return take(conversation, last_line_end, lines);
}

bool conversation_end(struct conversation *conversation, struct error *error)
{
    conversation_flush(conversation);
    buffer_deinit(&conversation->in);
    buffer_deinit(&conversation->out);
    errno = conversation->write_error ?: conversation->read_error;
    return errno == 0 || fail_errno(error, conversation->write_error ? "cannot write the output"
                                                                     : "cannot read the input");
}
