/* Shares the units among threads. */
#pragma once

#include "convert/transform/state.h"

/* Inflates the sections while it hands units to convert_unit. */
void convert_all_units(struct transform *transform);
