/* Decides which jobs run: `--jobs` at a time, fairly among users, and one for each key. */
#pragma once

#include "convert/base/error.h"
#include "convert/base/table.h"

#include <pthread.h>
#include <sys/queue.h>

enum ticket_state { TICKET_PREPARING, TICKET_QUEUED, TICKET_RUNNING, TICKET_PAUSED };

/* A job's place in the queue. Its owner sets the first four members, and zeroes the rest. */
struct ticket {
    uint64_t key; /* 0 for a job that nobody can share */
    uint32_t uid;
    const char *subject;
    bool is_public;
    TAILQ_ENTRY(ticket) link;
    enum ticket_state state;
    double since;
    pthread_cond_t admitted;
    LIST_HEAD(, follower) followers;
    uint32_t follower_count;
};

struct queue {
    pthread_mutex_t lock;
    TAILQ_HEAD(, ticket) tickets; /* oldest first */
    uint32_t limit, running, paused, queued;
    uint64_t turn;
    struct table last_turns; /* by uid */
    bool is_closed;
};

void queue_init(struct queue *queue, uint32_t limit);
void queue_deinit(struct queue *queue);

/* If a job with this key is under way, waits for its end and is false. Else call queue_leave. */
bool queue_join(struct queue *queue, struct ticket *ticket);
void queue_leave(struct queue *queue, struct ticket *ticket);

/* Waits for the ticket's turn. False once the queue is closed. */
bool queue_await_turn(struct queue *queue, struct ticket *ticket);

/* Gives up the turn for a wait on the network, unless too many jobs have done so already. */
void queue_pause(struct queue *queue, struct ticket *ticket);

void queue_close(struct queue *queue);
