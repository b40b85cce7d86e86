/* The connections of a server: how many count, and for how long each may stay. */
#pragma once

#include "convert/base/common.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

struct place {
    int socket;
    _Atomic double deadline;   /* it is cut then */
    _Atomic double idle_since; /* 0 while a request is under way */
    atomic_bool has_had_request;
    atomic_bool is_counted; /* it changes under the lock */
    LIST_ENTRY(place) link;
};

struct places {
    uint32_t limit;
    double idle_time; /* in seconds */
    pthread_mutex_t lock;
    LIST_HEAD(, place) all;
    _Atomic uint32_t count;
};

void place_open(struct places *places, struct place *place, int socket);
void place_close(struct places *places, struct place *place);

/* For a request. False if the connection is past the limit, and no idle one could make room. */
bool place_begin(struct places *places, struct place *place);
void place_end(const struct places *places, struct place *place);

/* A transfer has the idle time, and more for each byte that is credited to it. */
void place_start_transfer(const struct places *places, struct place *place);
void place_credit(struct place *place, uint64_t bytes);

/* The same for bytes that have gone through, which buy no more than the idle time. */
void place_note_progress(const struct places *places, struct place *place, uint64_t bytes);

/* While the server is at work, the client has nothing to do. */
void place_stop_clock(struct place *place);

void places_cut_overdue(struct places *places);

/* Whether a request is under way, or is about to arrive on a connection that has just been made. */
bool places_are_busy(struct places *places);
