/* Gives a file node its bytes. */
#pragma once

#include "fs/mount/fuse/requests.h"

/* Takes the request, and asks for its node's bytes. `conclude` must begin with contents_bind. */
void contents_ask(struct request *request, request_conclusion *conclude);

/*
 * Makes the outcome's result the node's, and updates the request's copy of the node. Returns 0 or
 * an errno. ESTALE says that the node has other bytes, and makes the kernel look the name up again.
 */
int contents_bind(struct request *request, struct outcome *outcome);

/* Keeps a text whose size a stat is about to give. Does nothing for other files. */
void contents_note_measured(const struct request *request, struct result *result);

/* Before contents_ask: asks for the text that was kept for this caller, if it is at most so old. */
void contents_prefer_measured(struct request *request, double seconds);
