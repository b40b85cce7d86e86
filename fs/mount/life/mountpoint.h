/* The folder that is mounted on, and what can be wrong with it. */
#pragma once

#include "fs/resolve/common/settings.h"

/* Whether it is /dev/fd/N: a descriptor of /dev/fuse that somebody else has mounted. */
bool is_mounted_descriptor(const char *mountpoint);

/* It does not touch a mount that is there. */
bool mountpoint_canonical(const char *given, char path[PATH_MAX], struct error *error);

bool mountpoint_detach(char *path);

/* A server would wait for its own answers if its files lay under this path. */
bool mountpoint_hides_nothing(const char *path, const struct service_settings *settings,
                              struct error *error);

/* Gives the canonical path. A dead gsymfs mount there is cleared, and a live one refused. */
bool mountpoint_prepare(const char *given, bool creates, char path[PATH_MAX], struct error *error);

/* Says how to mend what would keep this user from mounting at a prepared path. */
bool mountpoint_check_rights(const char *path, bool allows_other, struct error *error);

/* Whether a gsymfs mount answers there. It may wait for ever on one that hangs. */
bool mountpoint_is_alive(const char *given, struct error *error);
