#include "fs/resolve/results/renewal.h"

#include "convert/base/system.h"

#define LEAST_SECONDS 1.0
#define MOST_SECONDS 86400.0

static size_t slot_of(const struct result *result)
{
    return (uint64_t)result_number(result) % RENEWAL_SLOTS;
}

bool renewal_is_put_off(const struct resolver *resolver, const struct result *result)
{
    if (!result)
        return false;
    const struct renewal *renewal = &resolver->renewals[slot_of(result)];
    return renewal->result == result_number(result) && clock_seconds() < renewal->due;
}

void renewal_put_off(const struct query *query, const struct result *result)
{
    struct resolver *resolver = query->resolver;
    if (query->goal != GOAL_CONVERT || query->job->is_called_off ||
        renewal_is_put_off(resolver, result))
        return;
    struct renewal *renewal = &resolver->renewals[slot_of(result)];
    renewal->seconds = renewal->result == result_number(result)
                           ? MIN(2 * renewal->seconds, MOST_SECONDS)
                           : MAX(resolver->settings->sources.miss_ttl, LEAST_SECONDS);
    renewal->due = clock_seconds() + renewal->seconds;
    renewal->result = result_number(result);
}
