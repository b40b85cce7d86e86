#include "fs/mount/service/service.h"

#include "convert/base/system.h"
#include "fs/mount/service/state.h"
#include "fs/resolve/setup.h"

enum { LOOKER_SLOTS = 251 };

/* In seconds: for the requests of a second front end, when the server ends. */
#define SECOND_PATIENCE 1.0

struct service *service_create(const struct service_settings *settings, struct error *error)
{
    struct service *service = calloc(1, sizeof *service);
    if (!service) {
        fail_memory(error);
        return NULL;
    }
    service->lookers = EXPIRING_INITIAL(LOOKER_SLOTS);
    readers_init(&service->readers);
    service->owner.resolver = service->resolver = resolver_create(settings, error);
    if (service->resolver)
        return service;
    service_destroy(service);
    return NULL;
}

bool service_add(struct service *service, const struct front_end *second, bool has_forerunner,
                 struct error *error)
{
    service->second_handle = second->create(
        service->resolver->settings, has_forerunner ? SUCCESSION_NEXT : SUCCESSION_FIRST, error);
    service->second = service->second_handle ? second : NULL;
    return service->second != NULL;
}

bool service_start(struct service *service, const char *name, struct inheritance *inheritance,
                   struct error *error)
{
    if (!owner_start(&service->owner, name, inheritance, error))
        return false;
    service->is_second_at_work =
        service->second && service->second->start(service->second_handle, service->resolver, error);
    return !service->second || service->is_second_at_work;
}

static void stop_second(struct service *service)
{
    if (service->is_second_at_work)
        service->is_second_at_work =
            !service->second->stop(service->second_handle, clock_seconds() + SECOND_PATIENCE);
}

void service_hand_over(struct service *service, double deadline)
{
    stop_second(service);
    cache_flush(service->resolver->cache, deadline);
    if (clock_seconds() < deadline)
        followed_save(&service->resolver->followed);
}

bool service_secure(struct service *service, void (*beat)(void *context), void *context)
{
    stop_second(service);
    return cache_secure(service->resolver->cache, beat, context);
}

bool service_stop(struct service *service, double deadline)
{
    return owner_stop(&service->owner, deadline) && !service->is_second_at_work;
}

void service_destroy(struct service *service)
{
    if (service->second)
        service->second->destroy(service->second_handle);
    resolver_destroy(service->resolver);
    readers_deinit(&service->readers);
    expiring_clear(&service->lookers);
    free(service);
}

void service_tidy(struct service *service)
{
    readers_expire(&service->readers);
    owner_tidy(&service->owner);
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
