#include "fs/mount/keeper/protocol.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static bool send_parts(int socket, enum message_kind kind, int64_t number, struct iovec body,
                       int descriptor)
{
    struct {
        uint32_t version, kind;
        int64_t number;
    } head = {KEEPER_VERSION, kind, number};
    _Static_assert(sizeof head == offsetof(struct message, facts), "a message begins with this");
    struct iovec parts[] = {{&head, sizeof head}, body};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = 2};
    union control control = {.bytes = {0}};
    if (descriptor >= 0) {
        packet.msg_control = &control;
        packet.msg_controllen = sizeof control;
        control.header.cmsg_len = CMSG_LEN(sizeof descriptor);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&packet)), &descriptor, sizeof descriptor);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) > 0;
}

bool message_send(int socket, enum message_kind kind, int64_t number, int descriptor)
{
    return send_parts(socket, kind, number, (struct iovec){0}, descriptor);
}

bool message_send_greeting(int socket, const struct keeper_facts *facts, int descriptor)
{
    return send_parts(socket, MESSAGE_GREETING, 0, (struct iovec){(void *)facts, sizeof *facts},
                      descriptor);
}

bool message_send_text(int socket, enum message_kind kind, const char *text)
{
    return send_parts(socket, kind, 0, (struct iovec){(void *)text, strlen(text)}, -1);
}

enum message_kind message_receive(int socket, struct message *message, int *descriptor)
{
    union control control;
    struct iovec part = {message, sizeof *message};
    struct msghdr packet = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    memset(message, 0, sizeof *message);
    *descriptor = -1;
    ssize_t size = 0;
    /* A peer that died with messages unread causes one ECONNRESET, ahead of what it had sent. */
    do
        size = recvmsg(socket, &packet, MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size <= 0)
        return MESSAGE_NONE;
    if (CMSG_FIRSTHDR(&packet) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(descriptor, CMSG_DATA(CMSG_FIRSTHDR(&packet)), sizeof *descriptor);
    if (message->kind == MESSAGE_GREETING) {
        message->facts.trouble[TROUBLE_SIZE - 1] = 0;
        message->facts.mountpoint[PATH_MAX - 1] = 0;
    } else {
        message->text[TROUBLE_SIZE - 1] = 0;
    }
    return message->kind;
}
