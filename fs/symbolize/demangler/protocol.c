#include "fs/symbolize/demangler/protocol.h"

#include "convert/base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Its text follows. */
struct header {
    int32_t code;
    uint32_t size;
};

bool is_swift_name(const char *name)
{
    static const char *const prefixes[] = {"$s", "$S", "$e", "_$s", "_$S", "_T0", "@__swiftmacro_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (starts_with(name, prefixes[i]))
            return true;
    return false;
}

/* It is sent in one piece, so that the other end wakes once. */
bool demangler_send(int socket, int32_t code, struct text text)
{
    const struct header header = {code, (uint32_t)text.size};
    CLEANUP(buffer_deinit) struct buffer message = {0};
    buffer_append(&message, &header, sizeof header);
    buffer_append(&message, text.data, header.size);
    for (size_t done = 0; done < message.size && !message.failed;) {
        const ssize_t count = TEMP_FAILURE_RETRY(
            send(socket, message.data + done, message.size - done, MSG_NOSIGNAL));
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return !message.failed;
}

static bool receive_all(int socket, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t count = TEMP_FAILURE_RETRY(recv(socket, (char *)data + done, size - done, 0));
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool demangler_receive(int socket, int32_t *code, struct buffer *text)
{
    struct header header;
    text->size = 0;
    if (!receive_all(socket, &header, sizeof header) || header.size > MAX_DEMANGLED_SIZE ||
        !buffer_reserve(text, header.size + 1) || !receive_all(socket, text->data, header.size))
        return false;
    *code = header.code;
    text->size = header.size;
    text->data[text->size] = 0;
    return true;
}
