/* The requests about names: lookup, attributes, links and extended attributes. */
#pragma once

#include "fs/mount/fuse/state.h"

void add_entry_operations(struct fuse_lowlevel_ops *operations);

/*
 * If a name listed at the top is a cached ID, counts a lookup of its node
 * and fills in the reply. The kernel keeps that for a moment, so `ls -l` need not ask for each.
 */
void describe_listed(struct mount *mount, const char *name, struct fuse_entry_param *reply);
