/* When the scan may walk its trees again. Times are those of clock_seconds. */
#pragma once

#include "convert/base/common.h"

/* All zeros is a scan that has not yet made a pass. */
struct pace {
    double last_end;
    double walk_seconds; /* of the last pass, less the reading of new and changed files */
    double rest_owed;    /* at `last_end`, for that pass and those before it */
};

void pace_record(struct pace *pace, double end, double walk_seconds);

/* Whether a pass takes too long for a miss to wait for it. */
bool pace_is_slow(const struct pace *pace);

/* When a pass that a miss asks for may start. A few may follow each other with no rest. */
double pace_earliest_pass(const struct pace *pace);

/* When a pass starts though nothing asks for it. */
double pace_next_poll(const struct pace *pace);
