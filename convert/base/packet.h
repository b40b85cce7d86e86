/* One message on a packet socket, with the descriptors that go with it. It needs libc alone. */
#pragma once

#include "convert/base/common.h"

#include <sys/types.h>

enum { MAX_PACKET_DESCRIPTORS = 4 };

/* The descriptors stay the caller's. `flags` are sendmsg's. */
bool packet_send(int socket, struct span data, const int *descriptors, size_t count, int flags);

/*
 * Gives the size of the whole packet, of which at most `size` bytes are stored, or -1. Unless
 * exactly `count` descriptors came, all are set to -1.
 */
ssize_t packet_receive(int socket, void *data, size_t size, int *descriptors, size_t count);
