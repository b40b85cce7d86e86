/* The life of a server: `gsymfs mount --attach`, which is also what a keeper starts. */
#pragma once

#include "fs/resolve/common/front_end.h"

/* Logs why it fails. `second` may be NULL. */
bool become_server(struct service_settings *settings, const struct front_end *second,
                   const char *socket, bool stays_in_foreground);
