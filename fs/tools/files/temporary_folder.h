/* Folders under $TMPDIR, or else /var/tmp, that only their owner can enter. */
#pragma once

#include "convert/base/error.h"

/* The path is canonical. */
bool make_temporary_folder(char path[static PATH_MAX], struct error *error);

/* It follows no link. */
void remove_temporary_folder(const char *path);
