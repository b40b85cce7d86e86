/* Fills in a pprof profile's functions, lines and inlined calls. */
#pragma once

#include "fs/tools/frames/records.h"

/* From the writer's input to its output: a gzipped profile, or a record for each location tried. */
bool symbolize_profile(struct frame_writer *writer, struct error *error);
