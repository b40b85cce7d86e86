/* The tools that are reached through debuginfod's protocol. */
#pragma once

#include "fs/tools/run/launch.h"

bool reach_gdb(struct launch *launch, struct error *error);
bool reach_lldb(struct launch *launch, struct error *error);
bool reach_libdw(struct launch *launch, struct error *error);
bool reach_valgrind(struct launch *launch, struct error *error);
