/* Being a well-behaved daemon: detaching, saying when it is ready, and ending in time. */
#pragma once

#include "convert/base/error.h"

struct daemon {
    int ready; /* the pipe to the waiting parent, or -1 in the foreground */
};

/*
 * Call before any thread exists. It blocks the signals that end a mount. Unless in the foreground,
 * it returns in a child, while the parent waits for daemon_ready or for the child's failure.
 */
bool daemon_start(struct daemon *daemon, bool is_foreground, struct error *error);

/* Tells the parent and systemd. A detached daemon logs to syslog from here on. */
void daemon_ready(struct daemon *daemon);

/* Whatever is still under way then, the process ends with `status` after this long. */
void daemon_end_within(uint32_t seconds, int status);
