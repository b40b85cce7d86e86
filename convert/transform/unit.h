/* Converts one compilation unit. */
#pragma once

#include "convert/transform/state.h"

/* `number` counts units from 0. */
void convert_unit(struct transform *transform, uint64_t offset, uint32_t number, uint32_t thread);
void unit_work_deinit(struct unit_work *unit);
