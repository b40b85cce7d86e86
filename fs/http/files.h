/* GET of an ID's files, by any of their names. */
#pragma once

#include "fs/http/api.h"
#include "fs/http/target.h"

void answer_file(struct api *api, struct exchange *exchange, const struct target *target);
void answer_stored(struct api *api, struct exchange *exchange, const struct target *target);
void answer_debuginfod(struct api *api, struct exchange *exchange, const struct target *target);
