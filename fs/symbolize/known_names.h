/*
 * What this process has made of the names that it has demangled, in about 64 MiB. A name is known
 * by its letters, so that it outlasts its module. Any thread may ask.
 */
#pragma once

#include "convert/base/buffer.h"

/* A name, and libiberty's flags for it. */
struct name_key {
    struct text name;
    int flags;
    uint64_t hash;
};

struct name_key name_key_for(struct text name, int flags);

/* Appends the text that was remembered, which may be empty, unless `out` is NULL. */
bool known_names_recall(const struct name_key *key, struct buffer *out);

/* To make room, it may forget a sixteenth of the others. */
void known_names_remember(const struct name_key *key, struct text text);
