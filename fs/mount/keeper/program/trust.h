/* Who may serve the mount, or have its server replaced: only a user who could have made it. */
#pragma once

#include <stdbool.h>

/*
 * A socket's file guards itself. An abstract one is open to its whole network namespace, where a
 * container's user 0 is no root. There a peer also needs the keeper's process namespace, and all
 * its capabilities.
 */
bool is_trusted(int socket, bool is_abstract);
