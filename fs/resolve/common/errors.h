/* Where an error becomes an errno. */
#pragma once

#include "convert/base/error.h"

#include <errno.h>

static inline int errno_of(enum error_kind kind)
{
    switch (kind) {
    case ERROR_NOT_FOUND:
        return ENOENT;
    case ERROR_DENIED:
        return EACCES;
    case ERROR_LIMIT:
        return EFBIG;
    case ERROR_INVALID:
        return EINVAL;
    case ERROR_BUSY:
        return EAGAIN;
    default:
        return EIO;
    }
}
