/* What the mount adds to a wish for a file. */
#pragma once

#include "fs/mount/service/entries.h"
#include "fs/resolve/wishes/wish.h"

/* A new reference to the result with this number, or NULL if it is gone. */
struct result *service_find(struct service *service, int64_t number);

/* Whether this caller's stat is to make the file's bytes, to learn how many they are. */
bool service_gives_true_size(const struct service *service, const struct wish *wish);

/* wish_try, wish_wait and wish_leave. */
bool service_try(struct service *service, const struct wish *wish, struct outcome *outcome);
void service_wait(struct service *service, const struct wish *wish, const struct outcome *tried,
                  struct wish_waiter *waiter);
bool service_leave(struct service *service, struct wish_waiter *waiter);

/*
 * Turns the outcome into a miss if the caller was led here by a basename's link and the result is
 * not of full quality. It then reads the DWARF, of which it may find more than we did.
 */
void service_screen(struct service *service, const struct wish *wish, struct outcome *outcome);

/* wish_record, and what the basenames' links need to know. */
void service_record(struct service *service, const struct wish *wish,
                    const struct outcome *outcome);
