/* The requests about names: lookup, attributes, links and extended attributes. */
#pragma once

#include "fs/mount/requests.h"

void add_entry_operations(struct fuse_lowlevel_ops *operations);

/*
 * If a listed name is a cached ID, which is the same for all callers, counts a lookup of its node
 * and fills in the reply. The kernel keeps that for a moment, so `ls -l` need not ask for each.
 */
void describe_listed(struct request *request, const char *name, struct fuse_entry_param *reply);
