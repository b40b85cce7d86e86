#include "fs/mount/service/entries.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/mount/names/listing.h"
#include "fs/mount/names/namespace.h"
#include "fs/mount/service/state.h"
#include "fs/resolve/resolve.h"

/* In seconds. An open that follows its lookup this closely is taken to have the same rights. */
#define LOOKUP_TO_OPEN 0.01

static struct looker *slot_for(struct service *service, const struct caller *caller)
{
    return &service->lookers[(uint32_t)caller->thread % LOOKER_SLOTS];
}

enum error_kind service_lookup(struct service *service, struct caller *caller, const char *folder,
                               const char *name, struct entry *entry)
{
    const enum error_kind failure =
        namespace_lookup(&service->resolver, &service->readers, caller, folder, name, entry);
    if (failure || !entry->owner || !caller->process)
        return failure;
    pthread_mutex_lock(&service->lookers_lock);
    *slot_for(service, caller) = (struct looker){.thread = caller->thread,
                                                 .process = caller->process,
                                                 .uid = caller->credentials.uid,
                                                 .gid = caller->credentials.gid,
                                                 .fingerprint = entry->owner,
                                                 .until = clock_seconds() + LOOKUP_TO_OPEN};
    pthread_mutex_unlock(&service->lookers_lock);
    return ERROR_NONE;
}

enum error_kind service_list(struct service *service, struct caller *caller, const char *folder,
                             struct buffer *names)
{
    struct error error;
    return list_folder(&service->resolver, caller, folder, names, &error) ? ERROR_NONE : error.kind;
}

bool service_find_listed(struct service *service, const char *name, struct entry *entry)
{
    struct resolver *resolver = &service->resolver;
    const struct name parsed = name_parse(name);
    if (parsed.form != FORM_GSYM || !parsed.id.size || resolver->settings->exact_size)
        return false;
    const struct build_id_text id = build_id_format(&parsed.id);
    resolver->listed_until = clock_seconds() + 2 * LISTED_ENTRY_SECONDS;
    CLEANUP(result_release)
    struct result *result = cache_find_id(resolver->cache, id.digits, resolver->options);
    if (!is_complete(result))
        return false;
    memset(entry, 0, offsetof(struct entry, subject));
    entry->kind = ENTRY_GSYM;
    entry->is_provisional = true;
    entry->content = content_of(result);
    return format_array(entry->subject, "%s", id.digits);
}

enum error_kind service_describe(struct service *service, struct caller *caller,
                                 const char *subject, struct description *description)
{
    CLEANUP(answer_deinit) struct answer answer;
    if (!peek(&service->resolver, caller, subject, &answer) && !exists_despite(&answer.error))
        return answer.error.kind;
    description->id = build_id_format(&answer.id);
    description->quality = answer.quality ? quality_name(answer.quality) : "";
    format_array(description->source, "%s", answer.source);
    return ERROR_NONE;
}

static bool has_just_looked(struct service *service, struct caller *caller, uint64_t owner)
{
    pthread_mutex_lock(&service->lookers_lock);
    const struct looker looker = *slot_for(service, caller);
    pthread_mutex_unlock(&service->lookers_lock);
    const bool is_same = looker.thread == caller->thread && looker.uid == caller->credentials.uid &&
                         looker.gid == caller->credentials.gid;
    if (!is_same || looker.fingerprint != owner || clock_seconds() > looker.until)
        return false;
    caller->process = looker.process;
    return true;
}

bool service_is_owner(struct service *service, struct caller *caller, uint64_t owner)
{
    if (owner == 0 || has_just_looked(service, caller, owner))
        return true;
    caller_identify(caller);
    return owner == caller_fingerprint(caller, service->resolver.seed);
}
