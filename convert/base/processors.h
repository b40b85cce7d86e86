/* How much of the machine this process has. */
#pragma once

#include "convert/base/common.h"

enum { MAX_PROCESSORS = 256 };

/* The processors that this process may use, by its affinity and its cgroup's quota. */
uint32_t available_processors(void);
