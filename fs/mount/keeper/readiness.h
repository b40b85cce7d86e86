/* Saying that a daemon is ready. */
#pragma once

/* Points the standard descriptors at /dev/null. */
void leave_terminal(void);

/*
 * Tells systemd. `ready` is the pipe to a parent that waits, or -1 in the foreground. The daemon
 * leaves the terminal, tells that parent, and closes the pipe.
 */
void announce_ready(int ready);
