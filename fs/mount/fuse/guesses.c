#include "fs/mount/fuse/guesses.h"

#include "convert/base/system.h"
#include "convert/base/table.h"

#include <float.h>

/* A new one takes the place of whatever has its slot. */
enum { MAX_GUESSES = 1024, MAX_HANDLES = 1024 };

struct guess {
    uint64_t asker;
    double until;
};

struct guess_record {
    struct guess guesses[MAX_GUESSES];
    uint64_t handles[MAX_HANDLES]; /* none is removed, since no number is used twice */
};

bool guesses_init(struct guesses *guesses, struct ledger *ledger)
{
    *guesses = (struct guesses){PTHREAD_MUTEX_INITIALIZER,
                                ledger_single(ledger, RECORD_GUESSES, sizeof *guesses->record)};
    return guesses->record != NULL;
}

/* Needs the lock. */
static struct guess *slot_for(struct guess_record *record, uint64_t asker)
{
    return &record->guesses[asker % MAX_GUESSES];
}

void guesses_add(struct guesses *guesses, uint64_t asker)
{
    pthread_mutex_lock(&guesses->lock);
    struct guess *guess = slot_for(guesses->record, asker);
    const double earlier = guess->asker == asker ? guess->until : 0;
    *guess = (struct guess){asker, MAX(earlier, clock_seconds() + STAT_TO_OPEN)};
    pthread_mutex_unlock(&guesses->lock);
}

/* The open may come again after a long wait: when the node is stale, or to the next server. */
bool guesses_may_mislead(struct guesses *guesses, uint64_t asker)
{
    pthread_mutex_lock(&guesses->lock);
    struct guess *guess = slot_for(guesses->record, asker);
    const bool is_recent = guess->asker == asker && clock_seconds() < guess->until;
    if (is_recent)
        guess->until = DBL_MAX;
    pthread_mutex_unlock(&guesses->lock);
    return is_recent;
}

void guesses_drop(struct guesses *guesses, uint64_t asker)
{
    pthread_mutex_lock(&guesses->lock);
    struct guess *guess = slot_for(guesses->record, asker);
    if (guess->asker == asker)
        guess->until = 0;
    pthread_mutex_unlock(&guesses->lock);
}

void guesses_mark_handle(struct guesses *guesses, uint64_t handle)
{
    pthread_mutex_lock(&guesses->lock);
    guesses->record->handles[scramble(handle) % MAX_HANDLES] = handle;
    pthread_mutex_unlock(&guesses->lock);
}

bool guesses_is_marked(struct guesses *guesses, uint64_t handle)
{
    pthread_mutex_lock(&guesses->lock);
    const bool is_marked = guesses->record->handles[scramble(handle) % MAX_HANDLES] == handle;
    pthread_mutex_unlock(&guesses->lock);
    return is_marked;
}
