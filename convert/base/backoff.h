/* The one rule for trying again. */
#pragma once

#include "convert/base/common.h"

/* The pause after one more failure: twice the last, within the bounds. `last` is 0 at first. */
static inline double back_off(double last, double shortest, double longest)
{
    return MAX(MIN(2 * last, longest), shortest);
}
