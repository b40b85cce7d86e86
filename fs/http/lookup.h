/* POST /lookup. */
#pragma once

#include "fs/http/api.h"
#include "fs/http/target.h"

void answer_lookup(struct api *api, struct exchange *exchange, const struct target *target);
