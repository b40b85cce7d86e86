/* What the keeper passes from one server to the next, without looking into it. */
#pragma once

#include "fs/keeper/protocol.h"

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
