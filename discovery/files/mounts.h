/* Recognises gsymfs mounts in the kernel's table, without touching them. */
#pragma once

#include "convert/base/common.h"

#include <sys/types.h>

#define GSYMFS_MOUNT_TYPE "fuse.gsymfs"

bool is_gsymfs_device(dev_t device);

/* Whether the topmost mount at a canonical path is one. */
bool is_gsymfs_mountpoint(const char *path);
