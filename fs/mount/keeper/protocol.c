#include "fs/mount/keeper/protocol.h"

#include "convert/base/packet.h"

#include <errno.h>
#include <string.h>

static bool send_parts(int socket, enum message_kind kind, int64_t number, const void *body,
                       size_t size, int descriptor)
{
    struct message message = {.version = KEEPER_VERSION, .kind = kind, .number = number};
    size = MIN(size, sizeof message.facts);
    memcpy(&message.facts, body, size);
    const struct span packet = {(const uint8_t *)&message, offsetof(struct message, facts) + size};
    return packet_send(socket, packet, &descriptor, descriptor >= 0, 0);
}

bool message_send(int socket, enum message_kind kind, int64_t number, int descriptor)
{
    return send_parts(socket, kind, number, "", 0, descriptor);
}

bool message_send_greeting(int socket, const struct keeper_facts *facts, int descriptor)
{
    return send_parts(socket, MESSAGE_GREETING, 0, facts, sizeof *facts, descriptor);
}

bool message_send_text(int socket, enum message_kind kind, const char *text)
{
    return send_parts(socket, kind, 0, text, strlen(text), -1);
}

enum message_kind message_receive(int socket, struct message *message, int *descriptor)
{
    memset(message, 0, sizeof *message);

    ssize_t size = 0;
    /* A peer that died with messages unread causes one ECONNRESET, ahead of what it had sent. */
    do
        size = packet_receive(socket, message, sizeof *message, descriptor, 1);
    while (size < 0 && errno == ECONNRESET);
    if (size <= 0)
        return MESSAGE_NONE;
    if (message->kind == MESSAGE_GREETING) {
        message->facts.trouble[TROUBLE_SIZE - 1] = 0;
        message->facts.mountpoint[PATH_MAX - 1] = 0;
    } else {
        message->text[TROUBLE_SIZE - 1] = 0;
    }
    return message->kind;
}
