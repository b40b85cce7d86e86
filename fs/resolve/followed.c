#include "fs/resolve/followed.h"

#include "convert/base/backoff.h"
#include "convert/base/cursor.h"
#include "convert/base/system.h"
#include "convert/base/text.h"

#include <xxhash.h>

/* An ID can be in any place of one group. */
enum { GROUP_COUNT = 512, GROUP_SIZE = 16, PLACE_COUNT = GROUP_COUNT * GROUP_SIZE };

/* In seconds. The store may expire a file, so an open offers it again after an hour. */
#define HOUR 3600.0
#define MINUTE 60.0
#define FIRST_PAUSE 0.25
#define LONGEST_PAUSE_WHILE_WRITTEN 2.0
#define SAVE_INTERVAL 1.0

struct followed_id {
    struct errand errand; /* its ID is empty in a free place */
    bool is_taken;
    double opened;
    double due;
    double pause; /* between the last visit and `due` */
    int64_t offered;
    double offered_until; /* that result is not offered again */
};

void followed_init(struct followed *followed)
{
    *followed = (struct followed){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .saving = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER};
}

void followed_deinit(struct followed *followed)
{
    free(followed->ids);
}

/* The static functions need the lock. */

static struct followed_id *group_of(const struct followed *followed, const struct build_id *id)
{
    return &followed->ids[XXH3_64bits(id->bytes, id->size) % GROUP_COUNT * GROUP_SIZE];
}

static struct followed_id *find(const struct followed *followed, const struct build_id *id)
{
    struct followed_id *group = group_of(followed, id);
    for (struct followed_id *place = group; place < group + GROUP_SIZE; place++)
        if (build_id_equal(&place->errand.id, id))
            return place;
    return NULL;
}

/* NULL if every place of its group is being visited, or if nothing is followed. */
static struct followed_id *find_or_add(struct followed *followed, const struct build_id *id)
{
    if (!followed->ids)
        return NULL;
    struct followed_id *chosen = find(followed, id);
    if (!chosen) {
        struct followed_id *group = group_of(followed, id);
        for (struct followed_id *place = group; place < group + GROUP_SIZE; place++)
            if (!place->is_taken && (!chosen || place->opened < chosen->opened))
                chosen = place;
        if (!chosen)
            return NULL;
        *chosen = (struct followed_id){.errand.id = *id};
    }
    chosen->opened = clock_seconds();
    return chosen;
}

/* A fetched ID costs a request, so it is visited only if it has been opened since the last. */
static bool wants_visit(const struct followed_id *place)
{
    const struct errand *errand = &place->errand;
    return errand->id.size && !place->is_taken && (errand->is_owed || !errand->is_fetched);
}

static void announce(struct followed *followed, const struct followed_id *place)
{
    if (!wants_visit(place) || place->due >= followed->next_visit)
        return;
    followed->next_visit = place->due;
    pthread_cond_broadcast(&followed->changed);
}

static void load(struct followed *followed, struct span note)
{
    struct cursor cursor = cursor_at(note, 0, false);
    while (cursor_left(&cursor)) {
        struct errand errand = {0};
        const struct cursor id = cursor_take(&cursor, cursor_u8(&cursor));
        build_id_set(&errand.id, id.at, cursor_left(&id));
        errand.is_owed = cursor_u8(&cursor);
        errand.is_new = cursor_u8(&cursor);
        errand.whole = cursor_u64(&cursor);
        if (!cursor.failed && errand.id.size)
            find_or_add(followed, &errand.id)->errand = errand;
    }
}

static void describe(const struct followed *followed, struct buffer *note)
{
    for (size_t i = 0; i < PLACE_COUNT; i++) {
        const struct errand *errand = &followed->ids[i].errand;
        if (errand->id.size == 0 || errand->is_fetched)
            continue;
        buffer_uint(note, 1, errand->id.size);
        buffer_append(note, errand->id.bytes, errand->id.size);
        buffer_uint(note, 1, errand->is_owed);
        buffer_uint(note, 1, errand->is_new);
        buffer_uint(note, sizeof errand->whole, errand->whole);
    }
}

/* Also finds out when the next is due, if none is now. */
static struct followed_id *find_due(struct followed *followed, double now)
{
    struct followed_id *first = NULL;
    if (now < followed->next_visit)
        return NULL;
    for (struct followed_id *place = followed->ids; place < followed->ids + PLACE_COUNT; place++)
        if (wants_visit(place) && (!first || place->due < first->due))
            first = place;
    followed->next_visit = first ? first->due : now + HOUR;
    return followed->next_visit <= now ? first : NULL;
}

/* What has just changed is likely to change again, so each pause is twice the last. */
static double next_pause(const struct followed *followed, const struct followed_id *place,
                         enum visit_end end)
{

    if (place->errand.is_fetched)
        return back_off(place->pause, followed->first_look, HOUR);
    switch (end) {
    case VISIT_DONE:
        return FIRST_PAUSE;
    case VISIT_TOO_SOON:
        return back_off(place->pause, FIRST_PAUSE, LONGEST_PAUSE_WHILE_WRITTEN);
    case VISIT_FAILED:
        return back_off(place->pause, MINUTE, HOUR);
    default:
        return back_off(place->pause, FIRST_PAUSE, MINUTE);
    }
}

bool followed_open(struct followed *followed, struct cache *cache, const char *options,
                   double first_look)
{
    followed->cache = cache;
    followed->first_look = MAX(first_look, 1);
    followed->ids = calloc(PLACE_COUNT, sizeof *followed->ids);
    if (!followed->ids || !options)
        return followed->ids != NULL;
    CLEANUP(buffer_deinit) struct buffer note = {0};
    format_array(followed->note, "followed IDs %s", options);
    cache_load_note(cache, followed->note, &note);
    load(followed, buffer_span(&note));
    return true;
}

void followed_close(struct followed *followed)
{
    pthread_mutex_lock(&followed->lock);
    followed->is_closed = true;
    pthread_cond_broadcast(&followed->changed);
    pthread_mutex_unlock(&followed->lock);
}

void followed_save(struct followed *followed)
{
    CLEANUP(buffer_deinit) struct buffer note = {0};
    pthread_mutex_lock(&followed->saving);
    pthread_mutex_lock(&followed->lock);
    const bool is_unsaved = followed->is_unsaved;
    if (is_unsaved)
        describe(followed, &note);
    followed->is_unsaved = false;
    pthread_mutex_unlock(&followed->lock);
    if (is_unsaved && !note.failed)
        cache_save_note(followed->cache, followed->note, buffer_span(&note));
    pthread_mutex_unlock(&followed->saving);
}

void followed_offer(struct followed *followed, const struct build_id *id, int64_t result,
                    bool is_new)
{
    pthread_mutex_lock(&followed->lock);
    struct followed_id *place = find_or_add(followed, id);
    if (place && (place->offered != result || place->offered_until <= place->opened)) {
        place->offered = result;
        place->offered_until = place->opened + HOUR;
        place->due = place->pause = 0;
        place->errand.is_fetched = false;
        place->errand.is_owed = true;
        place->errand.is_new |= is_new;
        place->errand.changes++;
        followed->is_unsaved = true;
        announce(followed, place);
    }
    pthread_mutex_unlock(&followed->lock);
}

void followed_forget_offer(struct followed *followed, const struct build_id *id)
{
    pthread_mutex_lock(&followed->lock);
    struct followed_id *place = followed->ids ? find(followed, id) : NULL;
    if (place)
        place->offered_until = 0;
    pthread_mutex_unlock(&followed->lock);
}

void followed_note_fetch(struct followed *followed, const struct build_id *id)
{
    pthread_mutex_lock(&followed->lock);
    struct followed_id *place = find_or_add(followed, id);
    if (place) {
        place->errand =
            (struct errand){.id = *id, .is_fetched = true, .changes = place->errand.changes + 1};
        place->pause = followed->first_look;
        place->due = place->opened + place->pause;
    }
    pthread_mutex_unlock(&followed->lock);
}

void followed_note_use(struct followed *followed, const struct build_id *id)
{
    pthread_mutex_lock(&followed->lock);
    struct followed_id *place = find_or_add(followed, id);
    if (place) {
        place->errand.is_fetched = place->errand.is_owed = true;
        announce(followed, place);
    }
    pthread_mutex_unlock(&followed->lock);
}

bool followed_take(struct followed *followed, struct errand *errand)
{
    struct followed_id *place = NULL;
    pthread_mutex_lock(&followed->lock);
    while (!followed->is_closed && !place) {
        const double now = clock_seconds();
        if (followed->is_unsaved && followed->next_save <= now) {
            followed->next_save = now + SAVE_INTERVAL;
            pthread_mutex_unlock(&followed->lock);
            followed_save(followed);
            pthread_mutex_lock(&followed->lock);
            continue;
        }
        place = find_due(followed, now);
        const double next_save = followed->is_unsaved ? followed->next_save : now + HOUR;
        if (!place)
            condition_wait_until(&followed->changed, &followed->lock,
                                 MIN(followed->next_visit, next_save));
    }
    if (place) {
        place->is_taken = true;
        *errand = place->errand;
    }
    pthread_mutex_unlock(&followed->lock);
    return place != NULL;
}

bool followed_take_now(struct followed *followed, const struct build_id *id, struct errand *errand)
{
    bool is_taken = false;
    pthread_mutex_lock(&followed->lock);
    while (!followed->is_closed && !is_taken) {
        struct followed_id *place = find_or_add(followed, id);
        is_taken = place && !place->is_taken;
        if (is_taken) {
            place->is_taken = place->errand.is_owed = followed->is_unsaved = true;
            place->errand.is_fetched = false;
            *errand = place->errand;
        } else {
            pthread_cond_wait(&followed->changed, &followed->lock);
        }
    }
    pthread_mutex_unlock(&followed->lock);
    return is_taken;
}

void followed_give_back(struct followed *followed, const struct errand *errand, enum visit_end end)
{
    pthread_mutex_lock(&followed->lock);
    struct followed_id *place = find(followed, &errand->id);
    const struct errand before = place->errand;
    const double now = clock_seconds();
    place->is_taken = false;
    if (before.changes != errand->changes) {
        place->errand.whole = errand->whole;
        place->errand.is_new |= errand->is_new;
    } else if (end == VISIT_LAST) {
        *place = (struct followed_id){0};
    } else {
        place->errand = *errand;
        place->pause = next_pause(followed, place, end);
        place->due = now + place->pause;
    }
    if (end == VISIT_FAILED)
        place->offered_until = now + MINUTE;
    const struct errand *after = &place->errand;
    followed->is_unsaved |= followed->note[0] && !before.is_fetched &&
                            (end == VISIT_LAST || before.whole != after->whole ||
                             before.is_owed != after->is_owed || before.is_new != after->is_new);
    announce(followed, place);
    pthread_cond_broadcast(&followed->changed);
    pthread_mutex_unlock(&followed->lock);
}
