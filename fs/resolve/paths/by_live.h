/* The running kernel and a process's vDSO: made afresh for each open, and never kept. */
#pragma once

#include "fs/resolve/answer.h"
#include "fs/resolve/paths/location.h"

/* For a LOCATION_KERNEL or a LOCATION_VDSO. */
bool resolve_live(const struct query *query, const struct location *location,
                  struct answer *answer);
