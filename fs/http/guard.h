/* Who may ask. */
#pragma once

#include "fs/http/wire/exchange.h"
#include "fs/resolve/common/settings.h"

enum right { RIGHT_NONE, RIGHT_TO_READ, RIGHT_TO_UPLOAD };

struct guard {
    string_list read_tokens, upload_tokens;
    bool is_local; /* only its address keeps others out */
};

/* For a zeroed guard. Call guard_deinit even if it fails. */
bool guard_init(struct guard *guard, const struct listen_settings *settings, bool is_loopback,
                struct error *error);
void guard_deinit(struct guard *guard);

/* If not, the exchange has its reply. */
bool guard_admits(const struct guard *guard, struct exchange *exchange, enum right right);
