/* When the keeper starts a server, and what follows if that works or fails. */
#pragma once

#include "fs/mount/keeper/program/keeper.h"

/* Makes the socket a guest and greets it, or else closes it. */
void admit_guest(struct keeper *keeper, int socket, pid_t child);
void dismiss_guest(struct guest *guest);

/* Starts a server if one is due, and ends one that takes too long. Gives the time to look again. */
int64_t tend_starts(struct keeper *keeper);

/* The first time, tells those who wait for the mount. */
void announce_mount(struct keeper *keeper);

/* For the server that was launched: it is ready, or has ended before that. */
void start_has_worked(struct keeper *keeper);
void start_has_failed(struct keeper *keeper, int status);
