#include "fs/mount/fuse/retries.h"

#include "convert/base/system.h"

enum { DEATHS_BEFORE_TRIAL = 2, MAX_TRIALS = 5 };

/* A request that so many servers in a row have not seen has lost its caller. */
enum { UNSEEN_SERVERS = 8 };

/* In seconds. */
#define TRIAL_TIME 0.25
#define DETENTION_STEP 0.4
#define ALL_TRIALS_TIME 5.0

struct retry {
    uint64_t request;
    uint64_t last_server;
    uint32_t deaths, trials;
};

bool retries_init(struct retries *retries, struct ledger *ledger, uint64_t server)
{
    *retries = (struct retries){.ledger = ledger,
                                .server = server,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER};
    for (struct retry *retry = NULL; (retry = ledger_next(ledger, RECORD_RETRY, retry));) {
        if (retry->last_server + UNSEEN_SERVERS < server)
            ledger_remove(ledger, retry);
        else if (!vector_push(&retries->all, retry))
            return false;
    }
    return true;
}

void retries_deinit(struct retries *retries)
{
    vector_deinit(&retries->all);
}

/* These need the lock. */
static struct retry **find(struct retries *retries, uint64_t request)
{
    VECTOR_EACH (retry, &retries->all)
        if ((*retry)->request == request)
            return retry;
    return NULL;
}

static struct retry *add(struct retries *retries, uint64_t request)
{
    struct retry *retry =
        vector_reserve(&retries->all, 1) ? ledger_reserve(retries->ledger, sizeof *retry) : NULL;
    if (!retry)
        return NULL;
    *retry = (struct retry){.request = request};
    ledger_commit(retry, RECORD_RETRY);
    retries->all.items[retries->all.count++] = retry;
    return retry;
}

/* Servers that are killed for some other reason die meanwhile, and that is not held against it. */
static void detain(struct retries *retries, const struct retry *retry)
{
    const double end = clock_seconds() + DETENTION_STEP * retry->trials;
    while (clock_seconds() < end)
        condition_wait_until(&retries->changed, &retries->lock, end);
}

static void put_on_trial(struct retries *retries, struct retry *retry)
{
    detain(retries, retry);
    retries->trials_end = retries->trials_end ?: clock_seconds() + ALL_TRIALS_TIME;
    while (retries->on_trial && clock_seconds() < MIN(retries->trial_end, retries->trials_end))
        condition_wait_until(&retries->changed, &retries->lock,
                             MIN(retries->trial_end, retries->trials_end));
    if (retries->on_trial)
        retries->on_trial->trials--;
    retry->trials++;
    retries->on_trial = retry;
    retries->trial_end = clock_seconds() + TRIAL_TIME;
}

bool retries_admit(struct retries *retries, uint64_t request)
{
    pthread_mutex_lock(&retries->lock);
    struct retry **known = find(retries, request);
    struct retry *retry = known ? *known : add(retries, request);
    const bool is_admitted = !retry || retry->trials < MAX_TRIALS;
    if (retry && is_admitted) {
        retry->last_server = retries->server;
        retry->deaths++;
        if (retry->deaths >= DEATHS_BEFORE_TRIAL)
            put_on_trial(retries, retry);
    }
    pthread_mutex_unlock(&retries->lock);
    return is_admitted;
}

void retries_settle(struct retries *retries, uint64_t request)
{
    pthread_mutex_lock(&retries->lock);
    struct retry **known = find(retries, request);
    if (known && *known == retries->on_trial) {
        retries->on_trial = NULL;
        pthread_cond_broadcast(&retries->changed);
    }
    if (known) {
        ledger_remove(retries->ledger, *known);
        *known = retries->all.items[--retries->all.count];
    }
    pthread_mutex_unlock(&retries->lock);
}

void retries_pardon(struct retries *retries)
{
    pthread_mutex_lock(&retries->lock);
    retries->on_trial = NULL;
    VECTOR_EACH (retry, &retries->all)
        (*retry)->deaths = (*retry)->trials = 0;
    pthread_mutex_unlock(&retries->lock);
}
