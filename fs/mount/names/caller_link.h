/*
 * /<basename>.gsym, as llvm-symbolizer asks for it. It never checks what it gets, so in any doubt
 * there is no file, and it reads the DWARF instead.
 */
#pragma once

#include "fs/mount/names/readers.h"
#include "fs/resolve/resolver.h"

enum link_verdict {
    LINK_NONE,    /* the name means the real file at the top, if there is one */
    LINK_FOUND,   /* it means `path` */
    LINK_REFUSED, /* it could mean either, or several */
};

enum link_verdict find_caller_link(struct resolver *resolver, struct readers *readers,
                                   struct caller *caller, const char *basename,
                                   char path[PATH_MAX]);
