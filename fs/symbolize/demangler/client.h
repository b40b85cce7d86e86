/* The one gsymfs-demangler of this process. It is started on first need, and again if it ends. */
#pragma once

#include "convert/base/buffer.h"

/*
 * Gives the child names, each with its NUL, and at most MAX_DEMANGLED_SIZE in all. False if it
 * cannot be asked, which may pass. Otherwise it is this thread's until demangler_end.
 */
bool demangler_begin(struct text names, int flags);

enum demangler_fate {
    DEMANGLER_ANSWERED,
    DEMANGLER_OVERWHELMED, /* this name has ended it, and would again */
    DEMANGLER_KILLED,      /* by somebody else */
};

/*
 * Replaces `text` with the next name's, which is empty if it stays mangled. Call it for each name,
 * or until the child has ended. The log is told once of each thing that is not installed.
 */
enum demangler_fate demangler_next(struct buffer *text);
void demangler_end(void);
