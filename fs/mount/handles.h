/* The requests that open, read and close files and folders. */
#pragma once

#include "fs/mount/state.h"

void add_handle_operations(struct fuse_lowlevel_ops *operations);

/* Does nothing if there is none. */
void close_handle(struct mount *mount, uint64_t number);
