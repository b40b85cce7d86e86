#include "fs/resolve/results/renewal.h"

bool renewal_is_put_off(struct resolver *resolver, const struct result *result)
{
    return result && expiring_holds(&resolver->memos[MEMO_RENEWAL], result_key(result), NULL);
}

void renewal_put_off(const struct query *query, const struct result *result)
{
    struct resolver *resolver = query->resolver;
    if (query->goal == GOAL_CONVERT && !query->job->is_called_off &&
        !renewal_is_put_off(resolver, result))
        expiring_back_off(&resolver->memos[MEMO_RENEWAL], result_key(result), first_retry(resolver),
                          LAST_RETRY, (struct span){0});
}
