/* One of a subject's files: at once if its bytes are at hand, and otherwise through a job. */
#pragma once

#include "cache/cache.h"
#include "convert/base/build_id.h"
#include "discovery/files/caller.h"
#include "fs/resolve/common/kinds.h"
#include "fs/resolve/jobs/waiter.h"

struct resolver;

struct wish {
    struct caller *caller;
    enum entry_kind kind;
    const char *subject;
    int64_t known;         /* the number of a result that will do if it is still there, or 0 */
    bool is_for_existence; /* only whether the file exists */
    bool omits_places;     /* from an .info file */
};

struct outcome {
    enum error_kind error;
    const char *cause; /* NULL, or the error in words, until `finish` returns */
    /* A reference for the receiver, unless it failed or existence was asked. */
    struct result *result;
    struct build_id id;
    bool has_waited;            /* for a conversion */
    bool lacks_offsets_for_now; /* in a report, and `cause` says why */
    uint64_t input;             /* the file that would be converted, when a wait is needed */
    double began;               /* when its job did, which may be before the wish */
};

/* False if the outcome takes a wait. It is then to be passed on to wish_wait. */
bool wish_try(struct resolver *resolver, const struct wish *wish, struct outcome *outcome);

/* Its owner sets `finish`, and zeroes the rest. */
struct wish_waiter {
    struct waiter waiter;
    void (*finish)(struct wish_waiter *waiter, struct outcome *outcome);
};

/* Returns at once. `finish` is called once, on any thread, unless wish_leave is true. */
void wish_wait(struct resolver *resolver, const struct wish *wish, const struct outcome *tried,
               struct wish_waiter *waiter);

/* Takes the waiter off its job, which goes on. It may be called before wish_wait too. */
bool wish_leave(struct resolver *resolver, struct wish_waiter *waiter);

/* Records how a wish ended: for the metrics, the misses, eviction and the fleet. */
void wish_record(struct resolver *resolver, const struct wish *wish, const struct outcome *outcome);
