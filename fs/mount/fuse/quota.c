#include "fs/mount/fuse/quota.h"

void quota_deinit(struct quota *quota)
{
    table_deinit(&quota->users);
}

bool quota_take(struct quota *quota, uint32_t uid, uint64_t amount)
{
    pthread_mutex_lock(&quota->lock);
    const uint64_t held = (table_get(&quota->users, uid) ?: 1) - 1;
    const bool is_plentiful = quota->total + amount <= quota->total_limit;
    const uint64_t limit = is_plentiful ? quota->user_limit : quota->guarantee;
    const bool is_granted =
        held + amount <= limit && table_set(&quota->users, uid, held + amount + 1);
    quota->total += is_granted ? amount : 0;
    pthread_mutex_unlock(&quota->lock);
    return is_granted;
}

void quota_return(struct quota *quota, uint32_t uid, uint64_t amount)
{
    pthread_mutex_lock(&quota->lock);
    table_set(&quota->users, uid, table_get(&quota->users, uid) - amount);
    quota->total -= amount;
    pthread_mutex_unlock(&quota->lock);
}
