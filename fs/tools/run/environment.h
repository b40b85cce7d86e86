/* The environment in which other tools use gsymfs's stand-ins. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

/* Sets PATH, and the variables of the pprofs and the sanitizers. */
bool point_tools_at_stand_ins(struct error *error);

/* Puts the stand-ins first in PATH, and this folder next. */
bool put_behind_stand_ins(struct text folder, struct error *error);
