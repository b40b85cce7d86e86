/* What a folder shows: its subfolders, and a .gsym for each thing that can be converted. */
#pragma once

#include "fs/resolve/resolver.h"

/* Appends the folder's names, sorted, each once. Each is its DT_ type, its text and a NUL. */
bool list_folder(struct resolver *resolver, struct caller *caller, const char *folder,
                 struct buffer *names, struct error *error);
