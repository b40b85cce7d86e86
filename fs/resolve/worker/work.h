/* What a worker does, apart from its process and its socket. */
#pragma once

#include "fs/resolve/worker/protocol.h"

/* Carries out an order on these files, and says in `message` how that ended. */
void carry_out_order(const struct work_order *order, const int files[WORK_FILE_COUNT],
                     companion_finder *find, void *find_context, struct work_message *message);
