#include "fs/resolve/owner.h"

#include "convert/base/system.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/setup.h"
#include "fs/resolve/visits.h"

#include <malloc.h>
#include <unistd.h>

/* In seconds. A mount that was just unmounted holds its cache while it stores its last results. */
#define CACHE_PATIENCE 4.5
#define LIVE_PATIENCE 0.5
enum { RETRY_MICROSECONDS = 20000 };

static void take_commands(struct owner *owner)
{
    struct error error;
    const bool must_wait = cache_is_owned_elsewhere(owner->resolver->cache);
    owner->control = must_wait ? NULL : control_listen(owner->resolver, &error);
    owner->takes_commands = must_wait || owner->control;
    if (!owner->takes_commands)
        log_line("`gsymfs cache` and `gsymfs warm` cannot reach this server: %s", error.message);
}

bool owner_start(struct owner *owner, const char *name, struct inheritance *inheritance,
                 struct error *error)
{
    struct resolver *resolver = owner->resolver;
    const double start = clock_seconds();
    struct error ignored;
    while (!resolver_open_cache(resolver, name, inheritance, error)) {
        const bool is_live = control_send(resolver->settings->cache, NULL, NULL, &ignored);
        if (error->kind != ERROR_BUSY ||
            clock_seconds() - start > (is_live ? LIVE_PATIENCE : CACHE_PATIENCE))
            return false;
        usleep(RETRY_MICROSECONDS);
    }
    take_commands(owner);
    fleet_start(resolver);
    return true;
}

static void take_inbox(void *context)
{
    struct owner *owner = context;
    resolver_take_inbox(owner->resolver);
    owner->is_taking_inbox = false;
}

void owner_tidy(struct owner *owner)
{
    struct resolver *resolver = owner->resolver;
    if (!owner->is_taking_inbox && cache_has_inbox(resolver->cache)) {
        owner->is_taking_inbox = true;
        if (!threads_run(&resolver->threads, take_inbox, owner))
            owner->is_taking_inbox = false;
    }
    downloads_expire(resolver->discovery->downloads);
    http_expire(resolver->discovery->http);
    if (owner->takes_commands && control_is_lost(resolver, owner->control)) {
        control_close(owner->control);
        take_commands(owner);
    }
    if (getpid() == 1)
        workers_reap_strays(&resolver->workers);
    malloc_trim(0);
}

bool owner_stop(struct owner *owner, double deadline)
{
    control_close(owner->control);
    owner->control = NULL;
    return resolver_stop(owner->resolver, deadline);
}
