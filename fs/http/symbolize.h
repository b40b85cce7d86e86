/* POST /symbolize. */
#pragma once

#include "fs/http/api.h"
#include "fs/http/target.h"

void answer_symbolize(struct api *api, struct exchange *exchange, const struct target *target);
