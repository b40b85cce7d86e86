/* HTTP, for a process that has a resolver. */
#pragma once

#include "fs/resolve/common/front_end.h"

extern const struct front_end http_front_end;
