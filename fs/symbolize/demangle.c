#include "fs/symbolize/demangle.h"

#include <libiberty/demangle.h>
#include <string.h>

/* A mangled name can stand for a text that is exponentially longer. */
enum { MAX_MANGLED_SIZE = 16 * 1024 };

char *demangle_as(const char *name, int flags)
{
    if (strnlen(name, MAX_MANGLED_SIZE + 1) > MAX_MANGLED_SIZE)
        return NULL;
    return cplus_demangle(name, flags | DMGL_ANSI);
}

char *demangle(const char *name)
{
    return demangle_as(name, DMGL_AUTO | DMGL_PARAMS);
}
