/* The one gsymfs-demangler of this process. It is started on first need, and again if it ends. */
#pragma once

#include <stdbool.h>

/*
 * Sets `text` to a string from malloc, or to NULL if the name stays mangled. False if the child
 * could not be asked, which may pass. Threads take turns. The log is told once of each thing that
 * is not installed.
 */
bool demangler_ask(const char *name, int flags, char **text);
