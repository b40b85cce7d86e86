/* Lets the symbols decide about functions that the linker may have discarded. */
#pragma once

#include "convert/merge/claims.h"

/* Removes the doubtful pieces that are dead. False if memory runs out. */
bool settle_doubts(struct conversion *conversion, const struct claims *symbols);
