#include "fs/service/entries.h"

#include "convert/base/text.h"
#include "fs/service/names/listing.h"
#include "fs/service/names/namespace.h"
#include "fs/service/resolve/resolve.h"
#include "fs/service/state.h"

enum error_kind service_lookup(struct service *service, struct caller *caller, const char *folder,
                               const char *name, struct entry *entry)
{
    return namespace_lookup(&service->resolver, &service->readers, caller, folder, name, entry);
}

enum error_kind service_list(struct service *service, struct caller *caller, const char *folder,
                             struct buffer *names)
{
    struct error error;
    return list_folder(&service->resolver, caller, folder, names, &error) ? ERROR_NONE : error.kind;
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

bool service_is_owner(const struct service *service, struct caller *caller, uint64_t owner)
{
    if (owner == 0)
        return true;
    caller_identify(caller);
    return owner == caller_fingerprint(caller, service->resolver.seed);
}
