/* libfuse's part: making a mount, and a session that joins one which is under way. */
#pragma once

#include "convert/base/error.h"

struct mount;

/* Mounts, and gives the descriptor of /dev/fuse, or -1. */
int session_mount(const char *mountpoint, bool allows_other, struct error *error);

/* Sets the mount's session, which takes the device. */
bool session_join(struct mount *mount, int device, struct error *error);

/* Closes the device, which ends the mount's last calls. Threads may still reply, to no effect. */
void session_let_go(struct mount *mount);
