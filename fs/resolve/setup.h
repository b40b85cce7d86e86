/* The beginning and the end of a resolver. */
#pragma once

#include "fs/resolve/resolver.h"

/* Does all that can fail for a mistake in the settings, which must outlive it. NULL on failure. */
struct resolver *resolver_create(const struct service_settings *settings, struct error *error);

/*
 * The rest of the beginning. Fails with ERROR_BUSY while another process has the cache, and may
 * then be tried again. `owner` is named to the next. `inheritance` may be NULL.
 */
bool resolver_open_cache(struct resolver *resolver, const char *owner,
                         struct inheritance *inheritance, struct error *error);

/* In place of that. `owner` must outlive the resolver. */
bool resolver_open_cache_as_guest(struct resolver *resolver, const char *owner, bool is_named,
                                  struct error *error);

/* Stores what guests have left. It may wait for the disk. */
void resolver_take_inbox(struct resolver *resolver);

/* Ends all work, and stores what it can until `deadline`. True if every thread has ended. */
bool resolver_stop(struct resolver *resolver, double deadline);
void resolver_destroy(struct resolver *resolver);
