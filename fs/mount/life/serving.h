/* The life of a server: `gsymfs mount --attach`, which is also what a keeper starts. */
#pragma once

#include "fs/resolve/common/settings.h"

/* Logs why it fails. */
bool become_server(struct service_settings *settings, const char *socket, bool stays_in_foreground);
