#include "fs/mount/service/files.h"

#include "fs/mount/names/copiers.h"
#include "fs/mount/service/state.h"

struct result *service_find(struct service *service, int64_t number)
{
    return cache_find_number(service->resolver->cache, number);
}

bool service_gives_true_size(const struct service *service, const struct wish *wish)
{
    return service->resolver->settings->exact_size || is_control_kind(wish->kind) ||
           is_copier(wish->caller);
}

bool service_try(struct service *service, const struct wish *wish, struct outcome *outcome)
{
    return wish_try(service->resolver, wish, outcome);
}

void service_wait(struct service *service, const struct wish *wish, const struct outcome *tried,
                  struct wish_waiter *waiter)
{
    wish_wait(service->resolver, wish, tried, waiter);
}

bool service_leave(struct service *service, struct wish_waiter *waiter)
{
    return wish_leave(service->resolver, waiter);
}

void service_screen(struct service *service, const struct wish *wish, struct outcome *outcome)
{
    const pid_t process = wish->caller->process;
    if (wish->kind != ENTRY_GSYM || !outcome->result || !process ||
        result_facts(outcome->result)->quality == QUALITY_FULL ||
        !readers_have_link(&service->readers, process, wish->subject))
        return;
    result_release(&outcome->result);
    outcome->error = ERROR_NOT_FOUND;
}

void service_record(struct service *service, const struct wish *wish, const struct outcome *outcome)
{
    wish_record(service->resolver, wish, outcome);
    if (wish->kind != ENTRY_GSYM || !wish->caller->process ||
        (wish->is_for_existence && !outcome->error))
        return;
    const struct build_id_text id = build_id_format(&outcome->id);
    readers_add(&service->readers, wish->caller->process, wish->subject,
                outcome->result ? result_facts(outcome->result)->build_id : id.digits);
}
