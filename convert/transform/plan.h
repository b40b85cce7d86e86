/* Chooses the address ranges of a unit that become pieces. */
#pragma once

#include "convert/transform/state.h"

/* Decides which pieces the unit makes. False if the conversion has failed. */
bool plan_unit(struct unit_work *unit, struct workspace *workspace, uint32_t number);
