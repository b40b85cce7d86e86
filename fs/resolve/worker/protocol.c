#include "fs/resolve/worker/protocol.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

union rights_space {
    struct cmsghdr header;
    uint8_t bytes[CMSG_SPACE(WORK_FILE_COUNT * sizeof(int))];
};

static struct msghdr describe(struct iovec *content, union rights_space *space, size_t count)
{
    *space = (union rights_space){.bytes = {0}};
    return (struct msghdr){.msg_iov = content,
                           .msg_iovlen = 1,
                           .msg_control = count ? space : NULL,
                           .msg_controllen = count ? CMSG_SPACE(count * sizeof(int)) : 0};
}

bool packet_send(int socket, const void *data, size_t size, const int *descriptors, size_t count)
{
    union rights_space space;
    struct iovec content = {(void *)data, size};
    const struct msghdr message = describe(&content, &space, count);
    if (count) {
        space.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(space.bytes + CMSG_LEN(0), descriptors, count * sizeof(int));
    }
    /* Each packet is answered before the next, so a full socket means a broken peer. */
    return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)size;
}

bool packet_receive(int socket, void *data, size_t size, int *descriptors, size_t count)
{
    union rights_space space;
    struct iovec content = {data, size};
    struct msghdr message = describe(&content, &space, count);
    const ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_TRUNC));
    for (size_t i = 0; i < count; i++)
        descriptors[i] = -1;
    if (count && space.header.cmsg_type == SCM_RIGHTS &&
        space.header.cmsg_len == CMSG_LEN(count * sizeof(int)))
        memcpy(descriptors, space.bytes + CMSG_LEN(0), count * sizeof(int));
    return received == (ssize_t)size;
}
