/* A *survey* asks which results have lost their source, and marks them for eviction to see. */
#pragma once

#include "cache/state.h"

/* Needs write_lock. Writes the marks, which are kept in memory until that succeeds. */
void survey_save_marks(struct cache *cache);
