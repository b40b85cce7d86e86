/* Being a well-behaved daemon: detaching, and ending in time. */
#pragma once

#include "convert/base/error.h"

/* Call it first: a standard descriptor that is closed would be taken by a file, and logged to. */
void daemon_fill_standard_descriptors(void);

/*
 * Call before any thread exists. It blocks the signals that end a daemon. Unless in the foreground,
 * it returns in a child, while the parent waits for the child's failure, or for announce_ready
 * with `ready`.
 */
bool daemon_start(bool is_foreground, int *ready, struct error *error);

/* Whatever is still under way then, the process ends with `status` after this long. */
void daemon_end_within(uint32_t seconds, int status);
