/* What is mounted. Answers about a path or a device come from the mount table, and touch no mount.
 */
#pragma once

#include "convert/base/common.h"

#include <sys/types.h>

#define GSYMFS_MOUNT_TYPE "fuse.gsymfs"
#define MOUNT_TABLE "/proc/self/mountinfo"

bool is_gsymfs_device(dev_t device);

/* The same, and gives the user who made that mount. */
bool find_gsymfs_owner(dev_t device, uid_t *owner);

/* Whether the topmost mount at a canonical path is one. */
bool is_gsymfs_mountpoint(const char *path);

/* Whether an open folder is in this process's mount namespace. In doubt, false. */
bool is_among_own_mounts(int folder);

/* Whether an open file changes only through this kernel, or never. In doubt, false. */
bool is_on_local_filesystem(int descriptor);
