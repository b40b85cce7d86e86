/* Finds a dSYM bundle whatever its letter case, without reading a folder once for each program. */
#pragma once

#include "discovery/files/view.h"

/* What the last few folders held, for a view's `spellings`. Any views and threads may share it. */
struct spellings *spellings_create(void);
void spellings_destroy(struct spellings *spellings);

/*
 * Appends, sorted, the names in a folder that equal `name` in any letter case, `name` itself
 * included. `name` must end in ".dSYM". Like view_list, it checks the caller's right to read the
 * folder each time. If the view has `spellings`, an unchanged folder is not read again.
 */
bool view_find_spellings(const struct view *view, struct found *folder, const char *name,
                         string_list *names, struct error *error);
