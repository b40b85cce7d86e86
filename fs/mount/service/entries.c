#include "fs/mount/service/entries.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/mount/names/listing.h"
#include "fs/mount/names/namespace.h"
#include "fs/mount/service/state.h"
#include "fs/resolve/resolve.h"
#include "fs/resolve/results/loans.h"
#include "fs/resolve/results/record.h"

#include <xxhash.h>

/* In seconds. An open that follows its lookup this closely is taken to have the same rights. */
#define LOOKUP_TO_OPEN 0.01

static uint64_t looker_key(const struct service *service, const struct caller *caller,
                           uint64_t owner)
{
    const uint64_t parts[] = {(uint32_t)caller->thread, caller->credentials.uid,
                              caller->credentials.gid, owner};
    return XXH3_64bits_withSeed(parts, sizeof parts, service->resolver->seed);
}

enum error_kind service_lookup(struct service *service, struct caller *caller, const char *folder,
                               const char *name, struct entry *entry)
{
    const enum error_kind failure =
        namespace_lookup(service->resolver, &service->readers, caller, folder, name, entry);
    if (!failure && entry->owner && caller->process)
        expiring_add(&service->lookers, looker_key(service, caller, entry->owner), LOOKUP_TO_OPEN,
                     (struct span){(const uint8_t *)&caller->process, sizeof caller->process});
    return failure;
}

enum error_kind service_list(struct service *service, struct caller *caller, const char *folder,
                             struct buffer *names)
{
    struct error error;
    return list_folder(service->resolver, caller, folder, names, &error) ? ERROR_NONE : error.kind;
}

bool service_find_listed(struct service *service, const char *name, struct entry *entry)
{
    struct resolver *resolver = service->resolver;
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

/* It is not listed, so that a copy of the file does not carry it along. */
static void append_report(const struct answer *answer, struct buffer *value)
{
    json_auto_t *report = answer->result ? report_of_answer(answer) : NULL;
    CLEANUP(free_string) char *text = json_dumps(report, JSON_COMPACT);
    buffer_printf(value, "%s", text ?: "");
}

enum error_kind service_describe(struct service *service, struct caller *caller,
                                 const char *subject, const char *name, struct buffer *value)
{
    const struct query query = {.resolver = service->resolver,
                                .subject = subject,
                                .caller = caller,
                                .wants_image = strcmp(name, REPORT_ATTRIBUTE) == 0};
    CLEANUP(answer_deinit) struct answer answer;
    if (is_path_subject(subject))
        caller_identify(caller);
    if (!resolve(&query, &answer) && !exists_despite(&answer.error))
        return answer.error.kind;
    if (query.wants_image)
        append_report(&answer, value);
    const struct build_id_text id = build_id_format(&answer.id);
    const char *const attributes[][2] = {
        {ATTRIBUTE_PREFIX "build_id", id.digits},
        {ATTRIBUTE_PREFIX "source", answer.source},
        {ATTRIBUTE_PREFIX "quality", answer.quality ? quality_name(answer.quality) : ""}};
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        const char *text = attributes[i][1];
        if (text[0] && !name[0])
            buffer_append(value, attributes[i][0], strlen(attributes[i][0]) + 1);
        if (strcmp(name, attributes[i][0]) == 0)
            buffer_append(value, text, strlen(text));
    }
    return ERROR_NONE;
}

static bool has_just_looked(struct service *service, struct caller *caller, uint64_t owner)
{
    CLEANUP(buffer_deinit) struct buffer process = {0};
    if (!expiring_holds(&service->lookers, looker_key(service, caller, owner), &process))
        return false;
    memcpy(&caller->process, process.data, sizeof caller->process);
    return true;
}

bool service_is_owner(struct service *service, struct caller *caller, uint64_t owner)
{
    if (owner == 0 || has_just_looked(service, caller, owner))
        return true;
    caller_identify(caller);
    return owner == caller_fingerprint(caller, service->resolver->seed);
}
