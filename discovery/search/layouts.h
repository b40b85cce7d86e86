/* The ways in which a debug folder files things by ID: GDB's, the unified layout and LLDB's. */
#pragma once

#include "convert/base/build_id.h"
#include "discovery/files/view.h"

enum layout {
    LAYOUT_GDB,
    LAYOUT_UNIFIED,
    LAYOUT_LLDB,
    LAYOUT_GDB_BINARY,
    LAYOUT_UNIFIED_BINARY,
    LAYOUT_COUNT
};

/* False if the layout has no place for such an ID. */
bool layout_path(enum layout layout, const char *folder, const struct build_id *id,
                 char out[PATH_MAX]);

/* Appends the IDs that the folder has entries for, going by their names alone. */
void layouts_list(const struct view *view, const char *folder, string_list *ids);
