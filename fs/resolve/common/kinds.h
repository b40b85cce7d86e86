/* The kinds of name that a mount has. HTTP offers some of its files. */
#pragma once

#include "convert/base/common.h"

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
