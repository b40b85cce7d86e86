/* Chooses the module that a frame means, and keeps a list of those that were lacking. */
#pragma once

#include "fs/symbolize/modules.h"
#include "fs/tools/logs/frame.h"

/* Set the first, and zero the rest. */
struct finder {
    struct modules *modules;

    VECTOR(struct given_module) given;
    VECTOR(struct lack) lacks;
    uint64_t unlisted; /* frames of modules that `lacks` had no room for */
};

void finder_deinit(struct finder *finder);

/* For FILE or ID, with or without "NAME=" in front. */
bool finder_add(struct finder *finder, const char *word, struct error *error);

/* NULL on failure, and the error says what to do. */
struct module *finder_get(struct finder *finder, const struct log_frame *frame,
                          struct error *error);

void finder_note_lack(struct finder *finder, const struct log_frame *frame,
                      const struct error *error);
void finder_list_lacks(const struct finder *finder, void (*complain)(const char *message));
