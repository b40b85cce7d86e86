/* Whether a program is writing a file. */
#pragma once

#include <stdbool.h>

/*
 * The descriptor must be open for reading only. The kernel tells only the file's owner and root,
 * and only of a local file. In doubt, false.
 */
bool is_open_for_writing(int descriptor);
