/* A server's side of its talk with the keeper, in the order of events. */
#pragma once

#include "fs/mount/keeper/protocol.h"
#include "fs/mount/service/service.h"

struct attachment {
    int socket;
    struct keeper_facts keeper;
    struct inheritance inheritance;
    bool has_ended; /* the mount, by the time that this server was ready */
};

/* Takes the socket. `ledger` gets that descriptor. Call attachment_deinit even if it fails. */
bool attachment_init(struct attachment *attachment, int socket, int *ledger, struct error *error);

/* It leaves the socket open, because the keeper takes its closing for this process's end. */
void attachment_deinit(struct attachment *attachment);

/* Returns once the last server has ended, with its descriptors in the inheritance. */
bool attachment_claim(struct attachment *attachment, uint64_t *restarts, struct error *error);

/* Gives the device, or -1. First it tells of each handle that was closed while nobody served. */
int attachment_ready(struct attachment *attachment, double max_wait,
                     void (*on_released)(void *context, uint64_t handle), void *context,
                     struct error *error);

/* For when the socket can be read: MESSAGE_YIELD, MESSAGE_END, or MESSAGE_NONE for a dead keeper.
 */
enum message_kind attachment_hear(struct attachment *attachment);

/* Keeps the keeper waiting for this server's end for a few more seconds. */
void attachment_ask_for_time(void *attachment);

/* Tells the keeper of an ended mount that it need not start another server for the cache. */
void attachment_release_keeper(const struct attachment *attachment, bool has_lost);
