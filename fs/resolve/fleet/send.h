/* Puts a result in the fleet's store, with its facts and its checksum. */
#pragma once

#include "fs/resolve/answer.h"

/* Unless it `replaces`, a sound file that the store has is left there. */
bool fleet_send(struct resolver *resolver, struct result *result, bool replaces,
                struct error *error);

/* Whether the result is one that the store may have. */
bool fleet_takes(const struct result *result, struct error *error);
