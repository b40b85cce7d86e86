/* What a name in the mount is, for one caller. */
#pragma once

#include "cache/inheritance.h"
#include "fs/resolve/common/kinds.h"

#define CONTROL_FOLDER "/.gsymfs"

struct entry {
    enum entry_kind kind;
    bool is_common;      /* a folder that all who reach the mount may know of */
    bool is_live;        /* each lookup is a new file, as for a text */
    bool is_provisional; /* waiting could show that there is no such file, or a better one */
    bool may_improve;    /* it has bytes, and the search for better ones is not over */
    uint64_t owner;      /* the fingerprint of the one caller that it is for, or 0 for all */
    uint64_t input;      /* changes whenever the file at its path does */
    struct content content;

    /* An ID, or a path without ".gsym"; for a folder its path, and for a link its target. */
    char subject[PATH_MAX];
};
