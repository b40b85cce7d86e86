/* What each name in the mount is. Nothing here waits for a conversion or a server. */
#pragma once

#include "fs/mount/names/entry.h"
#include "fs/mount/names/readers.h"
#include "fs/resolve/resolver.h"

/* `folder` is a path in the mount, empty at the top. Returns ERROR_NONE, or why there is no entry.
 */
enum error_kind namespace_lookup(struct resolver *resolver, struct readers *readers,
                                 struct caller *caller, const char *folder, const char *name,
                                 struct entry *entry);

struct content content_of(const struct result *result);
