/* The folder that is mounted on, and what can be wrong with it. */
#pragma once

#include "convert/base/error.h"

#include <limits.h>

#define DEFAULT_MOUNTPOINT "/var/lib/gsym"

/* Whether it is /dev/fd/N: a descriptor of /dev/fuse that somebody else has mounted. */
bool is_mounted_descriptor(const char *mountpoint);

/* Gives the canonical path. A dead gsymfs mount there is cleared, and a live one refused. */
bool mountpoint_prepare(const char *given, bool creates, char path[PATH_MAX], struct error *error);

/* Says how to mend what would keep this user from mounting at a prepared path. */
bool mountpoint_check_rights(const char *path, bool allows_other, struct error *error);

/* Whether a gsymfs mount answers there. It may wait for ever on one that hangs. */
bool mountpoint_is_alive(const char *given, struct error *error);
