/* A command's way to the cache: through the mount that has it, or else by opening it. */
#pragma once

#include "fs/resolve/control/control.h"
#include "fs/resolve/control/control_socket.h"

struct client {
    const struct service_settings *settings;
    struct resolver *resolver; /* NULL if a mount is asked */
    char owner[64];
    atomic_bool has_lost_mount; /* it went, and no next server came in time */
};

/* Call client_close even if it fails. */
bool client_open(struct client *client, struct service_settings *settings, struct error *error);

/* Waits for what is still to be stored or uploaded. */
void client_close(struct client *client);

/* Gives the outcome as a new reference, or NULL. Entries are appended to `entries` unless NULL. */
json_t *client_ask(struct client *client, const struct control_request *request, json_t *entries,
                   struct error *error);

/* Starts a request. `subject` is an ID in any spelling, with or without ".gsym", or else a path. */
bool request_init(struct control_request *request, enum control_action action, const char *subject,
                  struct error *error);
