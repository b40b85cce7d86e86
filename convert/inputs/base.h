/* An ID's finished result as a conversion's input, so that its DWARF is read once. Private to
 * convert/. */
#pragma once

#include "convert/inputs/conversion.h"

/* Turns its functions into pieces and symbols again, which merge to what they were. */
bool read_base(struct conversion *conversion);
