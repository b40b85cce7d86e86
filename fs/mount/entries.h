/* The requests about names: lookup, attributes, links and extended attributes. */
#pragma once

#include "fs/mount/state.h"

void add_entry_operations(struct fuse_lowlevel_ops *operations);
