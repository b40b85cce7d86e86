/* What the library's files share. */
#pragma once

#include "convert/gsym/model.h"
#include "fs/library/gsymfs.h"
#include "fs/resolve/common/errors.h"

#include <errno.h>
#include <stdio.h>

struct gsymfs_model {
    struct gsym_model model;
    uint32_t threads;
    char *report;
};

/* Both are always false. */
static inline bool refuse(struct gsymfs_error *out, int code, const char *message)
{
    if (out) {
        out->code = code;
        snprintf(out->message, sizeof out->message, "%s", message);
    }
    return false;
}

static inline bool export_error(struct gsymfs_error *out, const struct error *error)
{
    return refuse(out, errno_of(error->kind), error->message);
}
