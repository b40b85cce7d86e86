/* The beginning and the end of a resolver. */
#pragma once

#include "fs/resolve/resolver.h"

/* `resolver` must be zeroed. Call resolver_deinit even if it fails. */
bool resolver_init(struct resolver *resolver, const struct service_settings *settings,
                   struct error *error);

/* The rest of the beginning, as for service_open_cache. */
bool resolver_open_cache(struct resolver *resolver, const char *owner,
                         struct inheritance *inheritance, struct error *error);

/* Ends all work, and stores what it can until `deadline`. True if every thread has ended. */
bool resolver_stop(struct resolver *resolver, double deadline);
void resolver_deinit(struct resolver *resolver);
