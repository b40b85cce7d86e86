#include "fs/mount/guesses.h"

#include "convert/base/system.h"
#include "convert/base/table.h"

#include <float.h>

/* In seconds. Padding to the guess takes longer than the first, and closing less than the last. */
#define PADDING_TIME 0.01
#define LOOKUP_TO_CLOSE 0.25

/* A new one takes the place of an old one when there is no room. */
enum { MAX_GUESSES = 1024, MAX_MISLED = 512 };

struct guess {
    uint64_t asker;
    double until;
};

struct misled {
    struct misled_open open;
    double end_time;    /* when it last reached the end of the file, or 0 */
    double lookup_time; /* when its user first looked the name up again, or 0 */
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
        if (record->misled[i].open.handle == handle)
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

void guesses_note_open(struct guesses *guesses, struct misled_open open)
{
    struct guess_record *record = guesses->record;
    pthread_mutex_lock(&guesses->lock);
    const bool has_room = record->misled_count < MAX_MISLED;
    record->misled[has_room ? record->misled_count : scramble(open.handle) % MAX_MISLED] =
        (struct misled){.open = open};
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
        if (misled->open.node == node && misled->open.uid == uid && misled->end_time == 0)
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
        is_watched = record->misled[i].open.node == node && !record->misled[i].has_true_size;
    pthread_mutex_unlock(&guesses->lock);
    return is_watched;
}

void guesses_note_lookup(struct guesses *guesses, uint64_t serial, uint32_t uid)
{
    struct guess_record *record = guesses->record;
    pthread_mutex_lock(&guesses->lock);
    for (uint64_t i = 0; i < record->misled_count; i++) {
        struct misled *misled = &record->misled[i];
        if (misled->open.serial == serial && misled->open.uid == uid && misled->lookup_time == 0)
            misled->lookup_time = clock_seconds();
    }
    pthread_mutex_unlock(&guesses->lock);
}

/* All zeros for a handle that is not misled. */
static struct misled copy_misled(struct guesses *guesses, uint64_t handle)
{
    pthread_mutex_lock(&guesses->lock);
    const struct misled *misled = find_misled(guesses->record, handle);
    const struct misled copy = misled ? *misled : (struct misled){0};
    pthread_mutex_unlock(&guesses->lock);
    return copy;
}

bool guesses_may_seek_holes(struct guesses *guesses, uint64_t handle)
{
    return copy_misled(guesses, handle).open.is_nonblocking;
}

bool guesses_may_have_padded(struct guesses *guesses, uint64_t handle)
{
    const struct misled misled = copy_misled(guesses, handle);
    return misled.end_time > 0 && misled.lookup_time > misled.end_time + PADDING_TIME &&
           clock_seconds() < misled.lookup_time + LOOKUP_TO_CLOSE;
}
