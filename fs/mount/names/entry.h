/* What a name in the mount is, for one caller. */
#pragma once

#include "cache/inheritance.h"

#define CONTROL_FOLDER "/.gsymfs"

/* The numbers are part of the mount's ledger, so add kinds only at the end. */
enum entry_kind {
    ENTRY_FOLDER,
    ENTRY_LINK,
    ENTRY_GSYM,
    ENTRY_INFO,
    ENTRY_DUMP,
    ENTRY_STATUS,
    ENTRY_METRICS,
    ENTRY_REPORT,
    ENTRY_MISSES,
    ENTRY_SMALL
};

static inline bool is_file_kind(enum entry_kind kind)
{
    return kind >= ENTRY_GSYM;
}

/* A GSYM file or a small debug file, whose bytes the cache keeps. */
static inline bool is_kept_kind(enum entry_kind kind)
{
    return kind == ENTRY_GSYM || kind == ENTRY_SMALL;
}

/* A text is made afresh for each open. */
static inline bool is_text_kind(enum entry_kind kind)
{
    return is_file_kind(kind) && !is_kept_kind(kind);
}

/* One of the mount's own texts, which take no conversion and no wait. */
static inline bool is_control_kind(enum entry_kind kind)
{
    return kind == ENTRY_STATUS || kind == ENTRY_METRICS || kind == ENTRY_MISSES;
}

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
