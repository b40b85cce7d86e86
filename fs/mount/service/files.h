/* A file's bytes: at once if they are at hand, and otherwise through a job. */
#pragma once

#include "cache/cache.h"
#include "fs/mount/service/entries.h"
#include "fs/resolve/jobs/waiter.h"

/* A new reference to the result with this number, or NULL if it is gone. */
struct result *service_find(struct service *service, int64_t number);

/* What a caller wants of a file. */
struct wish {
    struct caller *caller;
    enum entry_kind kind;
    const char *subject;
    int64_t known;         /* the number of a result that will do if it is still there, or 0 */
    bool is_for_existence; /* only whether the file exists */
};

struct outcome {
    enum error_kind error;
    struct result
        *result; /* a reference for the receiver, unless it failed or existence was asked */
    struct build_id id;
    bool has_waited; /* for a conversion */
    uint64_t input;  /* the file that would be converted, when a wait is needed */
};

/* Whether this caller's stat is to make the file's bytes, to learn how many they are. */
bool service_gives_true_size(const struct service *service, const struct wish *wish);

/* False if the outcome takes a wait. It is then to be passed on to service_wait. */
bool service_try(struct service *service, const struct wish *wish, struct outcome *outcome);

/* Its owner sets `finish`, and zeroes the rest. */
struct service_waiter {
    struct waiter waiter;
    void (*finish)(struct service_waiter *waiter, struct outcome *outcome);
};

/* Returns at once. `finish` is called once, on any thread, unless service_leave is true. */
void service_wait(struct service *service, const struct wish *wish, const struct outcome *tried,
                  struct service_waiter *waiter);

/* Takes the waiter off its job, which goes on. It may be called before service_wait too. */
bool service_leave(struct service *service, struct service_waiter *waiter);

/*
 * Turns the outcome into a miss if the caller was led here by a basename's link and the result is
 * not of full quality. It then reads the DWARF, of which it may find more than we did.
 */
void service_screen(struct service *service, const struct wish *wish, struct outcome *outcome);

/* Records how a wish ended for its caller: for the metrics, eviction, the fleet and the links. */
void service_record(struct service *service, const struct wish *wish,
                    const struct outcome *outcome);
