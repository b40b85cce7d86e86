/* The socket beside the cache file, through which commands reach a mount. */
#pragma once

#include "fs/resolve/control/control.h"

/* Serves the socket to root and to this process's user, until it is closed. */
struct control_socket;
struct control_socket *control_listen(struct resolver *resolver, struct error *error);

/* Whether the socket is deleted, or `control` NULL, though the cache at its path is ours. */
bool control_is_lost(struct resolver *resolver, const struct control_socket *control);
void control_close(struct control_socket *control);

/* Fails with ERROR_NOT_FOUND if no mount is listening. A NULL request only finds that out. */
bool control_send(const char *cache, const struct control_request *request, struct buffer *reply,
                  struct error *error);
