/* Making a mount, and becoming its keeper. */
#pragma once

#include "fs/cli/command.h"

/*
 * Settles the paths for a server of the mount at a canonical path, and checks them. Gives a recipe,
 * as fs/mount/keeper/setup.h describes it, or -1.
 */
int make_recipe(struct options *options, const char *mountpoint, struct error *error);

/* With --socket it waits for servers, and else it starts them. Returns only if it fails. */
enum status become_keeper(struct options *options);
