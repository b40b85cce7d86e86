#include "fs/http/wire/places.h"

#include "convert/base/system.h"

#include <math.h>
#include <sys/socket.h>

/* In seconds: how long a client may take to send its request before it counts as idle. */
#define GRACE 1.0
#define EXCESS_IDLE_TIME 5.0
#define LEAST_BYTES_A_SECOND 16384.0

/* These three need the lock. The connection's own thread then finds that it has ended. */
static void uncount(struct places *places, struct place *place)
{
    places->count -= place->is_counted;
    place->is_counted = false;
}

static void cut(struct places *places, struct place *place)
{
    shutdown(place->socket, SHUT_RDWR);
    uncount(places, place);
}

static void admit(struct places *places, struct place *newcomer)
{
    struct place *idlest = NULL;
    double earliest = clock_seconds() - GRACE;
    for (struct place *place = LIST_FIRST(&places->all); place && places->count == places->limit;
         place = LIST_NEXT(place, link)) {
        const double since = place->idle_since;
        if (place->is_counted && since > 0 && since < earliest) {
            idlest = place;
            earliest = since;
        }
    }
    if (idlest)
        cut(places, idlest);
    newcomer->is_counted = places->count < places->limit;
    places->count += newcomer->is_counted;
}

void place_open(struct places *places, struct place *place, int socket)
{
    *place = (struct place){.socket = socket};
    pthread_mutex_lock(&places->lock);
    admit(places, place);
    place_end(places, place);
    LIST_INSERT_HEAD(&places->all, place, link);
    pthread_mutex_unlock(&places->lock);
}

void place_close(struct places *places, struct place *place)
{
    pthread_mutex_lock(&places->lock);
    uncount(places, place);
    LIST_REMOVE(place, link);
    pthread_mutex_unlock(&places->lock);
}

bool place_begin(struct places *places, struct place *place)
{
    place->idle_since = 0;
    place->has_had_request = true;
    place_start_transfer(places, place);
    if (place->is_counted)
        return true;
    pthread_mutex_lock(&places->lock);
    admit(places, place);
    pthread_mutex_unlock(&places->lock);
    return place->is_counted;
}

void place_end(const struct places *places, struct place *place)
{
    const double now = clock_seconds();
    place->deadline =
        now + (place->is_counted ? places->idle_time : MIN(places->idle_time, EXCESS_IDLE_TIME));
    place->idle_since = now;
}

void place_start_transfer(const struct places *places, struct place *place)
{
    place->deadline = clock_seconds() + places->idle_time;
}

void place_credit(struct place *place, uint64_t bytes)
{
    place->deadline = place->deadline + (double)bytes / LEAST_BYTES_A_SECOND;
}

void place_note_progress(const struct places *places, struct place *place, uint64_t bytes)
{
    const double latest = clock_seconds() + places->idle_time;
    place_credit(place, bytes);
    if (place->deadline > latest)
        place->deadline = latest;
}

void place_stop_clock(struct place *place)
{
    place->deadline = INFINITY;
}

void places_cut_overdue(struct places *places)
{
    const double now = clock_seconds();
    pthread_mutex_lock(&places->lock);
    for (struct place *place = LIST_FIRST(&places->all); place; place = LIST_NEXT(place, link))
        if (now > place->deadline)
            cut(places, place);
    pthread_mutex_unlock(&places->lock);
}

bool places_are_busy(struct places *places)
{
    const double lately = clock_seconds() - GRACE;
    bool is_busy = false;
    pthread_mutex_lock(&places->lock);
    for (const struct place *place = LIST_FIRST(&places->all); place;
         place = LIST_NEXT(place, link)) {
        const bool is_new = !place->has_had_request;
        const double since = place->idle_since;
        is_busy |= since == 0 || (is_new && since > lately);
    }
    pthread_mutex_unlock(&places->lock);
    return is_busy;
}
