#include "fs/mount/guesses.h"

#include "convert/base/system.h"
#include "convert/base/table.h"

#include <float.h>

/* In seconds. Padding to the guess takes longer, and a plain reader closes sooner. */
#define PADDING_TIME 0.01

/* A new one takes the place of an old one when there is no room. */
enum { MAX_GUESSES = 1024, MAX_MISLED = 512 };

struct guess {
    uint64_t asker;
    double until;
};

struct misled {
    uint64_t handle, node;
    double end_time; /* when it last reached the end of the file, or 0 */
    uint32_t uid;
    bool has_true_size;
};

struct guess_record {
    struct guess guesses[MAX_GUESSES];
    uint64_t misled_count;
    struct misled misled[MAX_MISLED];
};

bool guesses_init(struct guesses *guesses, struct ledger *ledger)
{
    *guesses = (struct guesses){PTHREAD_MUTEX_INITIALIZER,
                                ledger_single(ledger, RECORD_GUESSES, sizeof *guesses->record)};
    return guesses->record != NULL;
}

/* These need the lock. */
static struct guess *slot_for(struct guess_record *record, uint64_t asker)
{
    return &record->guesses[asker % MAX_GUESSES];
}

static struct misled *find_misled(struct guess_record *record, uint64_t handle)
{
    for (uint64_t i = 0; i < record->misled_count; i++)
        if (record->misled[i].handle == handle)
            return &record->misled[i];
    return NULL;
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

void guesses_note_open(struct guesses *guesses, uint64_t handle, uint64_t node, uint32_t uid)
{
    struct guess_record *record = guesses->record;
    pthread_mutex_lock(&guesses->lock);
    const bool has_room = record->misled_count < MAX_MISLED;
    record->misled[has_room ? record->misled_count : scramble(handle) % MAX_MISLED] =
        (struct misled){.handle = handle, .node = node, .uid = uid};
    ledger_keep_order();
    record->misled_count += has_room;
    pthread_mutex_unlock(&guesses->lock);
}

void guesses_note_release(struct guesses *guesses, uint64_t handle)
{
    struct guess_record *record = guesses->record;
    pthread_mutex_lock(&guesses->lock);
    struct misled *misled = find_misled(record, handle);
    if (misled) {
        *misled = record->misled[record->misled_count - 1];
        ledger_keep_order();
        record->misled_count--;
    }
    pthread_mutex_unlock(&guesses->lock);
}

/* The kernel does not say through which handle an fstat came. */
void guesses_note_stat(struct guesses *guesses, uint64_t node, uint32_t uid)
{
    struct guess_record *record = guesses->record;
    pthread_mutex_lock(&guesses->lock);
    for (uint64_t i = 0; i < record->misled_count; i++) {
        struct misled *misled = &record->misled[i];
        if (misled->node == node && misled->uid == uid && misled->end_time == 0)
            misled->has_true_size = true;
    }
    pthread_mutex_unlock(&guesses->lock);
}

void guesses_note_end(struct guesses *guesses, uint64_t handle)
{
    pthread_mutex_lock(&guesses->lock);
    struct misled *misled = find_misled(guesses->record, handle);
    if (misled && !misled->has_true_size)
        misled->end_time = clock_seconds();
    pthread_mutex_unlock(&guesses->lock);
}

bool guesses_watch_node(struct guesses *guesses, uint64_t node)
{
    const struct guess_record *record = guesses->record;
    bool is_watched = false;
    pthread_mutex_lock(&guesses->lock);
    for (uint64_t i = 0; i < record->misled_count && !is_watched; i++)
        is_watched = record->misled[i].node == node && !record->misled[i].has_true_size;
    pthread_mutex_unlock(&guesses->lock);
    return is_watched;
}

bool guesses_is_misled(struct guesses *guesses, uint64_t handle)
{
    pthread_mutex_lock(&guesses->lock);
    const bool is_misled = find_misled(guesses->record, handle) != NULL;
    pthread_mutex_unlock(&guesses->lock);
    return is_misled;
}

bool guesses_may_have_padded(struct guesses *guesses, uint64_t handle)
{
    pthread_mutex_lock(&guesses->lock);
    const struct misled *misled = find_misled(guesses->record, handle);
    const double end_time = misled ? misled->end_time : 0;
    pthread_mutex_unlock(&guesses->lock);
    return end_time > 0 && clock_seconds() > end_time + PADDING_TIME;
}
