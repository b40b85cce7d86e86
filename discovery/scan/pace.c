#include "discovery/scan/pace.h"

/* In seconds. A quick walk needs no rest. */
#define QUICK_WALK 0.05
#define SLOW_WALK 2.0
#define POLL_INTERVAL 30.0

/* A walk earns a rest of this many times its length. The rest of a few walks may be put off. */
enum { REST_FACTOR = 10, WALKS_WITHOUT_REST = 3 };

/* It is cut short so that a miss can wait it out, but never to less than the walk took. */
static double rest_for(double walk_seconds)
{
    const double longest = MAX(SLOW_WALK, walk_seconds);
    return MIN(REST_FACTOR * walk_seconds, longest);
}

void pace_record(struct pace *pace, double end, double walk_seconds)
{
    const double rest = rest_for(walk_seconds);
    const double rested = end - walk_seconds - pace->last_end;
    const double still_owed = MAX(pace->rest_owed - rested, 0);
    pace->rest_owed = MIN(still_owed + rest, (WALKS_WITHOUT_REST + 1) * rest);
    pace->last_end = end;
    pace->walk_seconds = walk_seconds;
}

bool pace_is_slow(const struct pace *pace)
{
    return pace->walk_seconds >= SLOW_WALK;
}

double pace_earliest_pass(const struct pace *pace)
{
    if (pace->walk_seconds < QUICK_WALK)
        return pace->last_end;
    const double rest = rest_for(pace->walk_seconds);
    if (pace_is_slow(pace))
        return pace->last_end + rest;
    return pace->last_end + MAX(pace->rest_owed - WALKS_WITHOUT_REST * rest, 0);
}

double pace_next_poll(const struct pace *pace)
{
    return pace->last_end + MAX(POLL_INTERVAL, REST_FACTOR * pace->walk_seconds);
}
