/* How much of the machine this process may use. */
#pragma once

#include "convert/base/common.h"

enum { MAX_PROCESSORS = 256 };

/* By its affinity and its cgroup's quota. */
uint32_t available_processors(void);

/* In bytes: the machine's memory, or its cgroup's limit if that is less. */
uint64_t available_memory(void);
