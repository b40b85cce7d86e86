/* Makes the model's sized, disjoint functions out of the pieces and the symbols. */
#pragma once

#include "convert/merge/claims.h"

/* It takes over `symbols`, and claims them again if the conversion has gained any since. */
bool merge_functions(struct conversion *conversion, struct claims *symbols);
