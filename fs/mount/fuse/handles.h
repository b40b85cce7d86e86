/* The requests that open, read and close files and folders. */
#pragma once

#include "fs/mount/fuse/state.h"

void add_handle_operations(struct fuse_lowlevel_ops *operations);
