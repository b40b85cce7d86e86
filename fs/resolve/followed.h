/*
 * The IDs whose place in the fleet's store is looked after, and when each is to be visited next.
 * A writer follows those that it makes, and any node those that it has fetched. There is room for
 * 8,192, and the least recently opened gives way. A writer's are kept from one run to the next.
 */
#pragma once

#include "cache/cache.h"
#include "convert/base/build_id.h"

#include <pthread.h>

/* What there is to do for an ID. */
struct errand {
    struct build_id id;
    bool is_fetched;
    bool is_owed;     /* the store is to be looked at */
    bool is_new;      /* the result was made lately, so it replaces the store's file */
    uint64_t whole;   /* the digest of the last result whose sources had settled, or 0 */
    uint32_t changes; /* tells whether more has been asked for since */
};

enum visit_end {
    VISIT_DONE,     /* the store was looked at */
    VISIT_IDLE,     /* there was nothing to do */
    VISIT_TOO_SOON, /* a source is being written */
    VISIT_WITHHELD, /* a source went before it had settled */
    VISIT_FAILED,
    VISIT_LAST, /* the ID is not to be followed any longer */
};

struct followed {
    pthread_mutex_t lock, saving;
    pthread_cond_t changed;
    struct followed_id *ids; /* NULL until followed_open */
    struct cache *cache;
    char note[NAME_MAX];
    double first_look; /* seconds after a fetch */
    double next_visit; /* no ID is due before this */
    double next_save;
    bool is_unsaved, is_closed;
};

void followed_init(struct followed *followed);
void followed_deinit(struct followed *followed);

/* Only for a node with a store. `options` are a writer's, whose list is then loaded, or NULL. */
bool followed_open(struct followed *followed, struct cache *cache, const char *options,
                   double first_look);

/* Ends followed_take. */
void followed_close(struct followed *followed);

/* Waits for the cache's writer. */
void followed_save(struct followed *followed);

/* An ID was opened, and gave this result of the writer's own. */
void followed_offer(struct followed *followed, const struct build_id *id, int64_t result,
                    bool is_new);

/* Makes the next offer count, though the last was recent. */
void followed_forget_offer(struct followed *followed, const struct build_id *id);

void followed_note_fetch(struct followed *followed, const struct build_id *id);

/* An ID was opened, and gave a result that was fetched. */
void followed_note_use(struct followed *followed, const struct build_id *id);

/* Waits until an ID is due. False once the list is closed. */
bool followed_take(struct followed *followed, struct errand *errand);

/* Takes one of the writer's out of turn, and follows it. It waits for a visit that is under way. */
bool followed_take_now(struct followed *followed, const struct build_id *id, struct errand *errand);

/* Follows either way of taking, with what the visit has left in `errand`. */
void followed_give_back(struct followed *followed, const struct errand *errand, enum visit_end end);
