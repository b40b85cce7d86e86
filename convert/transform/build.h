/* Builds pieces, with their rows and calls, from plans. */
#pragma once

#include "convert/transform/state.h"

/* Makes the pieces for plans `first` to `end`, which hold whole functions. */
bool build_pieces(struct unit_work *unit, struct workspace *workspace, size_t first, size_t end);
