#include "convert/base/packet.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

union rights {
    struct cmsghdr header;
    uint8_t bytes[CMSG_SPACE(MAX_PACKET_DESCRIPTORS * sizeof(int))];
};

/* The room is exact, so that the kernel closes any further descriptors that a peer sends. */
static struct msghdr describe(struct iovec *content, union rights *rights, size_t count)
{
    *rights = (union rights){.bytes = {0}};
    return (struct msghdr){.msg_iov = content,
                           .msg_iovlen = 1,
                           .msg_control = count ? rights : NULL,
                           .msg_controllen = count ? CMSG_LEN(count * sizeof(int)) : 0};
}

bool packet_send(int socket, struct span data, const int *descriptors, size_t count, int flags)
{
    union rights rights;
    struct iovec content = {(void *)data.data, data.size};
    const struct msghdr message = describe(&content, &rights, count);
    if (count) {
        rights.header.cmsg_len = message.msg_controllen;
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        memcpy(rights.bytes + CMSG_LEN(0), descriptors, count * sizeof(int));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL | flags)) ==
           (ssize_t)data.size;
}

ssize_t packet_receive(int socket, void *data, size_t size, int *descriptors, size_t count)
{
    union rights rights;
    struct iovec content = {data, size};
    struct msghdr message = describe(&content, &rights, count);
    const ssize_t received =
        TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_TRUNC | MSG_CMSG_CLOEXEC));
    for (size_t i = 0; i < count; i++)
        descriptors[i] = -1;
    if (count && rights.header.cmsg_type == SCM_RIGHTS &&
        rights.header.cmsg_len == CMSG_LEN(count * sizeof(int)))
        memcpy(descriptors, rights.bytes + CMSG_LEN(0), count * sizeof(int));
    return received;
}
