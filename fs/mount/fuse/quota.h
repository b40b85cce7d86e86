/* Shares something out among users, so that none can take it all. Any thread may use one. */
#pragma once

#include "convert/base/table.h"

#include <pthread.h>

struct quota {
    uint64_t user_limit;
    uint64_t total_limit;
    uint64_t guarantee; /* what each user may hold even when the total is reached */
    pthread_mutex_t lock;
    uint64_t total;
    struct table users; /* from a uid to what it holds, plus 1 */
};

/* Four users at their limit fill it, and each other user still gets a small share. */
#define QUOTA_OF(limit)                                                                            \
    ((struct quota){.user_limit = (limit),                                                         \
                    .total_limit = 4 * (uint64_t)(limit),                                          \
                    .guarantee = (limit) / 32,                                                     \
                    .lock = PTHREAD_MUTEX_INITIALIZER})

void quota_deinit(struct quota *quota);
bool quota_take(struct quota *quota, uint32_t uid, uint64_t amount);
void quota_return(struct quota *quota, uint32_t uid, uint64_t amount);
