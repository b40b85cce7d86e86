#include "fs/service/jobs/queue.h"

#include "convert/base/system.h"

/* A paused job keeps its worker's memory. */
enum { PAUSED_FOR_EACH_TURN = 8 };

struct follower {
    LIST_ENTRY(follower) link;
    pthread_cond_t woken;
    bool is_released;
};

void queue_init(struct queue *queue, uint32_t limit)
{
    *queue = (struct queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .tickets = TAILQ_HEAD_INITIALIZER(queue->tickets),
                            .limit = limit};
}

void queue_deinit(struct queue *queue)
{
    table_deinit(&queue->last_turns);
}

static void set_state(struct queue *queue, struct ticket *ticket, enum ticket_state state)
{
    queue->queued += (uint32_t)((state == TICKET_QUEUED) - (ticket->state == TICKET_QUEUED));
    queue->running += (uint32_t)((state == TICKET_RUNNING) - (ticket->state == TICKET_RUNNING));
    queue->paused += (uint32_t)((state == TICKET_PAUSED) - (ticket->state == TICKET_PAUSED));
    ticket->state = state;
}

/* The next turn goes to the user who has gone longest without one. */
static void admit(struct queue *queue)
{
    while (queue->queued && queue->running < queue->limit) {
        struct ticket *next = NULL;
        uint64_t oldest = UINT64_MAX;
        for (struct ticket *ticket = TAILQ_FIRST(&queue->tickets); ticket;
             ticket = TAILQ_NEXT(ticket, link)) {
            const uint64_t last = table_get(&queue->last_turns, ticket->uid);
            if (ticket->state == TICKET_QUEUED && last < oldest) {
                next = ticket;
                oldest = last;
            }
        }
        if (!next)
            return;
        table_set(&queue->last_turns, next->uid, ++queue->turn);
        set_state(queue, next, TICKET_RUNNING);
        pthread_cond_signal(&next->admitted);
    }
}

static void follow(struct queue *queue, struct ticket *leader, uint32_t uid)
{
    struct follower follower = {.woken = PTHREAD_COND_INITIALIZER};
    LIST_INSERT_HEAD(&leader->followers, &follower, link);
    leader->follower_count++;
    /* Otherwise a user could hold up an ID by asking for it at the end of a flood. */
    if (table_get(&queue->last_turns, uid) < table_get(&queue->last_turns, leader->uid))
        leader->uid = uid;
    while (!follower.is_released)
        pthread_cond_wait(&follower.woken, &queue->lock);
}

bool queue_join(struct queue *queue, struct ticket *ticket)
{
    pthread_mutex_lock(&queue->lock);
    struct ticket *leader = ticket->key ? TAILQ_FIRST(&queue->tickets) : NULL;
    while (leader && leader->key != ticket->key)
        leader = TAILQ_NEXT(leader, link);
    if (leader) {
        follow(queue, leader, ticket->uid);
    } else {
        ticket->since = clock_seconds();
        pthread_cond_init(&ticket->admitted, NULL);
        TAILQ_INSERT_TAIL(&queue->tickets, ticket, link);
    }
    pthread_mutex_unlock(&queue->lock);
    return !leader;
}

void queue_leave(struct queue *queue, struct ticket *ticket)
{
    pthread_mutex_lock(&queue->lock);
    set_state(queue, ticket, TICKET_PREPARING);
    TAILQ_REMOVE(&queue->tickets, ticket, link);
    for (struct follower *follower = LIST_FIRST(&ticket->followers); follower;
         follower = LIST_NEXT(follower, link)) {
        follower->is_released = true;
        pthread_cond_signal(&follower->woken);
    }
    admit(queue);
    pthread_mutex_unlock(&queue->lock);
}

bool queue_await_turn(struct queue *queue, struct ticket *ticket)
{
    pthread_mutex_lock(&queue->lock);
    if (ticket->state != TICKET_RUNNING)
        set_state(queue, ticket, TICKET_QUEUED);
    admit(queue);
    while (ticket->state != TICKET_RUNNING && !queue->is_closed)
        pthread_cond_wait(&ticket->admitted, &queue->lock);
    const bool is_open = !queue->is_closed;
    pthread_mutex_unlock(&queue->lock);
    return is_open;
}

void queue_pause(struct queue *queue, struct ticket *ticket)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->paused < PAUSED_FOR_EACH_TURN * queue->limit)
        set_state(queue, ticket, TICKET_PAUSED);
    admit(queue);
    pthread_mutex_unlock(&queue->lock);
}

void queue_close(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->is_closed = true;
    for (struct ticket *ticket = TAILQ_FIRST(&queue->tickets); ticket;
         ticket = TAILQ_NEXT(ticket, link))
        pthread_cond_signal(&ticket->admitted);
    pthread_mutex_unlock(&queue->lock);
}
