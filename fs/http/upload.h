/* POST /upload. */
#pragma once

#include "fs/http/api.h"
#include "fs/http/target.h"

/* Gives the body a folder of its own, or else the exchange its reply. */
void begin_upload(struct api *api, struct exchange *exchange);

void answer_upload(struct api *api, struct exchange *exchange, const struct target *target);
