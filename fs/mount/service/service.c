#include "fs/mount/service/service.h"

#include "convert/base/system.h"
#include "fs/mount/service/state.h"
#include "fs/resolve/setup.h"
#include "fs/resolve/visits.h"

#include <malloc.h>
#include <unistd.h>

enum { LOOKER_SLOTS = 251 };

struct service *service_create(const struct service_settings *settings, struct error *error)
{
    struct service *service = calloc(1, sizeof *service);
    if (!service) {
        fail_memory(error);
        return NULL;
    }
    service->lookers = EXPIRING_INITIAL(LOOKER_SLOTS);
    readers_init(&service->readers);
    service->resolver = resolver_create(settings, error);
    if (service->resolver)
        return service;
    service_destroy(service);
    return NULL;
}

struct resolver *service_resolver(const struct service *service)
{
    return service->resolver;
}

void service_hand_over(struct service *service, double deadline)
{
    cache_flush(service->resolver->cache, deadline);
    if (clock_seconds() < deadline)
        followed_save(&service->resolver->followed);
}

bool service_secure(struct service *service, void (*beat)(void *context), void *context)
{
    return cache_secure(service->resolver->cache, beat, context);
}

bool service_stop(struct service *service, double deadline)
{
    control_close(service->control);
    service->control = NULL;
    return resolver_stop(service->resolver, deadline);
}

void service_destroy(struct service *service)
{
    resolver_destroy(service->resolver);
    readers_deinit(&service->readers);
    expiring_clear(&service->lookers);
    free(service);
}

static void take_inbox(void *context)
{
    struct service *service = context;
    resolver_take_inbox(service->resolver);
    service->is_taking_inbox = false;
}

void service_tidy(struct service *service)
{
    if (!service->is_taking_inbox && cache_has_inbox(service->resolver->cache)) {
        service->is_taking_inbox = true;
        if (!service_run(service, take_inbox, service))
            service->is_taking_inbox = false;
    }
    readers_expire(&service->readers);
    downloads_expire(service->resolver->discovery->downloads);
    http_expire(service->resolver->discovery->http);
    if (service->takes_commands && control_is_lost(service->resolver, service->control)) {
        struct error error;
        control_close(service->control);
        if (!service_listen(service, &error))
            log_line("commands can no longer reach this mount: %s", error.message);
    }
    if (getpid() == 1)
        workers_reap_strays(&service->resolver->workers);
    malloc_trim(0);
}

bool service_listen(struct service *service, struct error *error)
{
    const bool must_wait = cache_is_owned_elsewhere(service->resolver->cache);
    service->control = must_wait ? NULL : control_listen(service->resolver, error);
    service->takes_commands = must_wait || service->control;
    return service->takes_commands;
}

bool service_run(struct service *service, void (*run)(void *context), void *context)
{
    return threads_run(&service->resolver->threads, run, context);
}

void service_meet(const struct service *service, struct caller *caller, uint32_t uid, uint32_t gid,
                  pid_t thread)
{
    caller_init(caller, &service->resolver->surroundings, uid, gid, thread);
}
