/* The life of a process that has the cache for long: a mount's server, or `serve`. */
#pragma once

#include "fs/resolve/control/control_socket.h"

/* Set the first, and zero the rest. */
struct owner {
    struct resolver *resolver;
    struct control_socket *control;
    bool takes_commands;
    atomic_bool is_taking_inbox;
};

/*
 * Opens the cache, takes commands through the socket beside it, and keeps in step with the fleet.
 * It waits a moment for an owner that is ending. The last three are as for resolver_open_cache.
 */
bool owner_start(struct owner *owner, const char *name, struct inheritance *inheritance,
                 struct error *error);

/* Lets go of what has expired. Call it every second or so, on the thread that stops the owner. */
void owner_tidy(struct owner *owner);

/* Ends the commands, and then is resolver_stop. */
bool owner_stop(struct owner *owner, double deadline);
