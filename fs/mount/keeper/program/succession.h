/* One server at a time has the mount: how it comes to, what it says meanwhile, and how it goes. */
#pragma once

#include "fs/mount/keeper/program/keeper.h"

/* The guest becomes the server once the last one has ended, or is refused. Takes the lifeline. */
void grant_claim(struct keeper *keeper, struct guest *guest, int lifeline);

/* Acts on one message. False if the server has gone. */
bool hear_server(struct keeper *keeper);

/* For a server that has gone. Gives its status, as from waitpid, or -1 if that is not known. */
int bury_server(struct keeper *keeper);

/* Tells the server to end, and waits for that. False if it is still there. */
bool dismiss_server(struct keeper *keeper, enum message_kind order);

void collect_children(struct keeper *keeper);
