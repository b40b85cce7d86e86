/* Gives the commands of perf that read a recording the stand-in, and names for stripped binaries.
 */
#pragma once

#include "fs/tools/run/launch.h"

bool reach_perf(struct launch *launch, struct error *error);
