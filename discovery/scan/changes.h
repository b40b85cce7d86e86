/*
 * Hears that something was written in a scanned folder. It is only a reason to look sooner: it
 * misses what other machines write, and it hears nothing if inotify's limits are used up.
 */
#pragma once

#include "convert/base/common.h"

enum { MAX_HEARD_FOLDERS = 16384 };

struct changes {
    int events;
};

void changes_init(struct changes *changes);
void changes_deinit(struct changes *changes);

/* Call it before listing the folder. */
void changes_listen(const struct changes *changes, int folder);

bool changes_are_pending(const struct changes *changes);

/* The same, but they are then no longer pending. */
bool changes_take(const struct changes *changes);
