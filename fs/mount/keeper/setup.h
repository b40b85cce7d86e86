/* What `gsymfs mount` and `gsymfs keep` hand to the keeper that they become. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* It lies in a file, whose descriptor is the keeper's last argument. -1 stands for none. */
struct keeper_setup {
    int device;       /* mounted, with the kernel's first request unread */
    int listeners[2]; /* the one that commands find by the mount, and --socket */
    int ready;        /* as for announce_ready */

    /*
     * How to start a server: a file of the flags, an empty string, and the environment, each ended
     * by NUL. With none, somebody else starts the servers.
     */
    int recipe;
    char program[PATH_MAX];

    int64_t max_wait; /* in milliseconds, until a server gives its own */
    bool allows_other;
    bool must_unmount;
    char mountpoint[PATH_MAX];
    char label[PATH_MAX]; /* the same, escaped for the log */
};
