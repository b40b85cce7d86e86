/* What the path of a URL asks for. */
#pragma once

#include "convert/base/build_id.h"
#include "fs/resolve/common/kinds.h"

enum target_kind {
    TARGET_NONE,
    TARGET_FILE,       /* one of an ID's, by the mount's name for it */
    TARGET_STORED,     /* the same by the fleet store's name */
    TARGET_DEBUGINFOD, /* a small debug file */
    TARGET_LOOKUP,
    TARGET_SYMBOLIZE,
    TARGET_UPLOAD,
    TARGET_HEALTH,
    TARGET_METRICS,
    TARGET_MISSES,
    TARGET_KIND_COUNT
};

enum { STORED_OPTIONS_SIZE = 64 };

struct target {
    enum target_kind kind;
    const char *hint; /* for TARGET_NONE: what there is */

    struct build_id id;
    enum entry_kind file;
    uint64_t revision; /* this and the options are those in a store's name */
    char options[STORED_OPTIONS_SIZE];
};

/* Letter case, and doubled or trailing slashes, make no difference. */
struct target target_parse(const char *path);
