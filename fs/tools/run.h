/* The environment in which other tools use gsymfs's stand-ins. */
#pragma once

#include "convert/base/error.h"

/* Sets PATH, PPROF_TOOLS and the sanitizers' variables. */
bool point_tools_at_stand_ins(struct error *error);
