#include "fs/resolve/jobs/budget.h"

/* A paused share keeps its worker, which is a process. */
enum { PAUSED_FOR_EACH_SLOT = 8 };

void budget_init(struct budget *budget)
{
    *budget = (struct budget){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .shares = TAILQ_HEAD_INITIALIZER(budget->shares)};
}

void budget_set_limits(struct budget *budget, uint32_t slots, uint32_t processors, uint64_t memory)
{
    pthread_mutex_lock(&budget->lock);
    budget->slots = slots;
    budget->processors = processors;
    budget->memory = memory;
    pthread_mutex_unlock(&budget->lock);
}

void budget_deinit(struct budget *budget)
{
    table_deinit(&budget->last_starts);
}

void share_init(struct share *share, uint32_t uid)
{
    *share = (struct share){.changed = PTHREAD_COND_INITIALIZER, .uid = uid};
}

static void set_state(struct budget *budget, struct share *share, enum share_state state)
{
    if (share->state == SHARE_IDLE)
        TAILQ_INSERT_TAIL(&budget->shares, share, link);
    else
        budget->counts[share->state]--;
    if (state == SHARE_IDLE)
        TAILQ_REMOVE(&budget->shares, share, link);
    else
        budget->counts[state]++;
    share->state = state;
}

static uint64_t last_start(const struct budget *budget, uint32_t uid)
{
    return table_get(&budget->last_starts, uid);
}

static struct share *next_in_line(const struct budget *budget)
{
    struct share *next = NULL;
    struct share *share = NULL;
    TAILQ_FOREACH (share, &budget->shares, link)
        if (share->state == SHARE_QUEUED &&
            (!next || last_start(budget, share->uid) < last_start(budget, next->uid)))
            next = share;
    return next;
}

static bool has_room_for(const struct budget *budget, const struct share *wanted)
{
    uint64_t taken = wanted->reserved;
    bool is_alone = true;
    const struct share *share = NULL;
    TAILQ_FOREACH (share, &budget->shares, link) {
        if (share == wanted)
            continue;
        const bool is_running = share->state == SHARE_RUNNING;
        taken += is_running ? MAX(share->reserved, share->used) : share->used;
        is_alone &= !is_running;
    }
    return is_alone || taken <= budget->memory;
}

/* The next in line is never overtaken, so that small jobs cannot starve a large one. */
static void admit(struct budget *budget)
{
    while (budget->counts[SHARE_RUNNING] < budget->slots) {
        struct share *next = next_in_line(budget);
        if (!next || !has_room_for(budget, next))
            return;
        const uint32_t wanting = budget->counts[SHARE_RUNNING] + budget->counts[SHARE_QUEUED];
        next->threads = MAX(budget->processors / MIN(wanting, budget->slots), 1);
        table_set(&budget->last_starts, next->uid, ++budget->starts);
        set_state(budget, next, SHARE_RUNNING);
        pthread_cond_signal(&next->changed);
    }
}

bool budget_start(struct budget *budget, struct share *share, uint64_t bytes)
{
    pthread_mutex_lock(&budget->lock);
    share->reserved = share->must_run_alone ? budget->memory : MAX(share->reserved, bytes);
    if (share->state != SHARE_RUNNING || !has_room_for(budget, share))
        set_state(budget, share, SHARE_QUEUED);
    admit(budget);
    while (share->state != SHARE_RUNNING && !share->is_withdrawn)
        pthread_cond_wait(&share->changed, &budget->lock);
    const bool has_started = !share->is_withdrawn;
    pthread_mutex_unlock(&budget->lock);
    return has_started;
}

void budget_stop(struct budget *budget, struct share *share)
{
    pthread_mutex_lock(&budget->lock);
    set_state(budget, share, SHARE_IDLE);
    share->reserved = share->used = 0;
    admit(budget);
    pthread_mutex_unlock(&budget->lock);
}

void budget_pause(struct budget *budget, struct share *share)
{
    pthread_mutex_lock(&budget->lock);
    if (budget->counts[SHARE_PAUSED] < PAUSED_FOR_EACH_SLOT * budget->slots)
        set_state(budget, share, SHARE_PAUSED);
    admit(budget);
    pthread_mutex_unlock(&budget->lock);
}

enum memory_verdict budget_measure(struct budget *budget, struct share *share, uint64_t bytes)
{
    uint64_t total = 0;
    bool is_largest = true;
    const struct share *other = NULL;
    pthread_mutex_lock(&budget->lock);
    share->used = bytes;
    TAILQ_FOREACH (other, &budget->shares, link) {
        total += other->used;
        is_largest &= other->state != SHARE_RUNNING || other->used <= bytes;
    }
    enum memory_verdict verdict = MEMORY_FITS;
    if (total > budget->memory && is_largest) {
        /* Even one that runs alone can be crowded, by workers that are paused. */
        verdict = bytes <= budget->memory ? MEMORY_CROWDED : MEMORY_EXCEEDED;
        share->must_run_alone = true;
    }
    pthread_mutex_unlock(&budget->lock);
    return verdict;
}

void budget_lend(struct budget *budget, struct share *share, uint32_t uid)
{
    pthread_mutex_lock(&budget->lock);
    if (last_start(budget, uid) < last_start(budget, share->uid))
        share->uid = uid;
    admit(budget);
    pthread_mutex_unlock(&budget->lock);
}

void budget_withdraw(struct budget *budget, struct share *share, bool is_withdrawn)
{
    pthread_mutex_lock(&budget->lock);
    share->is_withdrawn = is_withdrawn;
    pthread_cond_signal(&share->changed);
    pthread_mutex_unlock(&budget->lock);
}
