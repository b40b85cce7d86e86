/* Makes the model's sized, disjoint functions out of the pieces and the symbols. */
#pragma once

#include "convert/inputs/conversion.h"

bool merge_functions(struct conversion *conversion);
