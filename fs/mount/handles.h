/* The requests about what is open: files, which hold a result, and folders, which hold a listing.
 */
#pragma once

#include "fs/mount/state.h"

void add_handle_operations(struct fuse_lowlevel_ops *operations);

/* The kernel sends no release for what is open when the mount ends. */
void release_all_handles(struct mount *mount);
