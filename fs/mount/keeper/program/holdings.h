/* What the keeper passes from one server to the next. It reads none of it. */
#pragma once

#include "fs/mount/keeper/protocol.h"

struct holding {
    int64_t number;
    int descriptor;
};

/* All zeros is an empty list. */
struct holdings {
    struct holding *items;
    size_t count, capacity;
};

/* Takes the descriptor, which may be -1. */
void holdings_add(struct holdings *holdings, int64_t number, int descriptor);
void holdings_remove(struct holdings *holdings, int64_t number);

/* Sends a message for each. */
bool holdings_send(const struct holdings *holdings, int socket, enum message_kind kind);

/* Whether it has a file of the cache that has been deleted, and so would go with it. */
bool holdings_have_deleted_cache(const struct holdings *holdings);
