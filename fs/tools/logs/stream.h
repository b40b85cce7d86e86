/* The dialect of `gsymfs symbolize`. */
#pragma once

#include "fs/tools/logs/finder.h"

/* Copies a log to standard output, adding what is known of each frame. */
bool symbolize_log(struct finder *finder, int input, bool is_json, struct error *error);
