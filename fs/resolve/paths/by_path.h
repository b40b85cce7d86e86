/* What a path gives. Every file is opened with the caller's rights, on cache hits too. */
#pragma once

#include "fs/resolve/answer.h"

bool resolve_path(const struct query *query, struct answer *answer);
