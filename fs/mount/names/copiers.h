/* The programs that take a file's size from stat, and then copy exactly that many bytes. */
#pragma once

#include "discovery/files/caller.h"

/* By the name of its thread. False for a caller that cannot be seen. */
bool is_copier(const struct caller *caller);
