/* Asks the cache's owner for many inputs at once, and carries on past failures. */
#pragma once

#include "fs/resolve/control/control.h"
#include "fs/tools/batch/inputs.h"

/* Its two functions are called on many threads. */
struct batch {
    enum control_action action;
    bool pin, publish;
    input_list inputs;

    void *context;
    /* Gives the outcome as a new reference, or NULL. */
    json_t *(*ask)(void *context, const struct control_request *request, struct error *error);
    /* Gets each input's line of JSON. `failure` is NULL if it went well. */
    void (*report)(void *context, json_t *line, const struct error *failure);
};

/* False if it could not begin. */
bool batch_run(struct batch *batch, const struct service_settings *settings, struct error *error);
