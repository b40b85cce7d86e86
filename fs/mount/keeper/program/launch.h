/* One attempt to start a server, from the fork until that server is ready or has ended. */
#pragma once

#include "fs/mount/keeper/protocol.h"

#include <sys/types.h>

struct launch {
    pid_t process; /* 0 while no attempt is under way */
    int output;    /* its standard error, so far */
};

/*
 * Runs the program that is at that path now, by a recipe as setup.h describes it. The server's
 * standard output is the keeper's log. Gives the keeper's end of its socket, or -1.
 */
int launch_begin(struct launch *launch, char *program, int recipe);

/* Logs what the server has written. `last_line` gets the last of it, or is left as it is. */
void launch_finish(struct launch *launch, char last_line[TROUBLE_SIZE]);
