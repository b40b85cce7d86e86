/* Finds a process's /tmp/perf-<pid>.map. Anybody can write in /tmp, so it must prove itself. */
#pragma once

#include "discovery/files/view.h"

enum { JIT_PATH_SIZE = 32 };

/*
 * Opens it for reading, in the root and by the number that the thread's process has itself, and
 * gives that path. If there is none, it succeeds and leaves `file` closed.
 */
bool jit_file_open(pid_t thread, char path[JIT_PATH_SIZE], struct found *file, struct error *error);
