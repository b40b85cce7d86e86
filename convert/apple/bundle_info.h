/* What a dSYM bundle says about itself. */
#pragma once

#include "convert/inputs/input.h"

/* Puts what the Info.plist of the input's bundle says, if there is one, into the report. */
void describe_bundle(struct conversion *conversion, const struct input *input);
