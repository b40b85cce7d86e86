/* Visits the regular files of a tree in name order. It follows links, and ends despite loops. */
#pragma once

#include "discovery/files/view.h"

enum { MAX_WALK_DEPTH = 64 };

enum walk_choice { WALK_ON, WALK_SKIP, WALK_STOP };

/*
 * Called for each file, and for each folder before what is in it. `path` is the way that the walk
 * came, links included. `found` is as view_find leaves it, and the visitor may reopen it.
 */
typedef enum walk_choice walk_visitor(void *context, const char *path, struct found *found);

/* What cannot be read, macOS litter and gsymfs mounts are left out. */
void walk_tree(const struct view *view, const char *path, walk_visitor *visit, void *context);
