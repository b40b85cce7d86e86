/* How a keeper is reached: by the file that --socket names, or by its mount. */
#pragma once

#include "convert/base/error.h"
#include "fs/mount/keeper/protocol.h"

/* Each of these gives a socket, or -1. */
int keeper_listen_at(const char *file, struct error *error);
int keeper_connect_at(const char *file, struct error *error);

/* Under a name that keeper_find can tell from the mount. `device` is that mount's /dev/fuse. */
int keeper_listen_for(const char *mountpoint, int device, struct error *error);

/*
 * For a canonical mountpoint, which it does not touch. It has heard the greeting, and `user` gets
 * the one that the keeper runs as.
 */
int keeper_find(const char *mountpoint, struct keeper_facts *facts, uint32_t *user,
                struct error *error);
