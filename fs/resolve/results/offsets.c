#include "fs/resolve/results/offsets.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/mounts.h"
#include "fs/resolve/results/facts.h"

#include <sys/statvfs.h>
#include <xxhash.h>

static json_t *own_report(const struct result *result)
{
    return json_loads(result_facts(result)->report, 0, NULL);
}

static json_t *load_note(struct resolver *resolver, const char *digits)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    pthread_mutex_lock(&resolver->offsets.lock);
    buffer_printf(&text, "%s", json_text_at(resolver->offsets.unsaved, digits));
    pthread_mutex_unlock(&resolver->offsets.lock);
    if (text.size == 0)
        cache_load_note(resolver->cache, digits, &text);
    return text.size ? json_loadb((const char *)text.data, text.size, 0, NULL) : NULL;
}

/* A note stays in memory until the cache has it, and longer if it has changed meanwhile. */
static bool save_one(struct resolver *resolver)
{
    struct offsets *offsets = &resolver->offsets;
    struct build_id_text id;
    pthread_mutex_lock(&offsets->lock);
    void *first = json_object_iter(offsets->unsaved);
    json_auto_t *note = json_incref(json_object_iter_value(first));
    format_array(id.digits, "%s", json_object_iter_key(first) ?: "");
    pthread_mutex_unlock(&offsets->lock);
    if (!note)
        return false;
    cache_save_note(
        resolver->cache, id.digits,
        (struct span){(const uint8_t *)json_string_value(note), json_string_length(note)});
    pthread_mutex_lock(&offsets->lock);
    if (json_object_get(offsets->unsaved, id.digits) == note)
        json_object_del(offsets->unsaved, id.digits);
    pthread_mutex_unlock(&offsets->lock);
    return true;
}

void offsets_save(struct resolver *resolver)
{
    pthread_mutex_lock(&resolver->offsets.saving);
    for (bool has_saved = true; has_saved;)
        has_saved = save_one(resolver);
    pthread_mutex_unlock(&resolver->offsets.saving);
}

static void run_saving(void *resolver)
{
    offsets_save(resolver);
}

/* The cache's writer may be busy with this very result, and somebody is waiting to read that. */
static void save_behind(struct resolver *resolver, const char *digits, const json_t *note)
{
    CLEANUP(free_string) char *text = json_dumps(note, JSON_COMPACT);
    pthread_mutex_lock(&resolver->offsets.lock);
    const bool is_saver_at_work = json_object_size(resolver->offsets.unsaved) != 0;
    json_object_set_new(resolver->offsets.unsaved, digits, json_string(text));
    pthread_mutex_unlock(&resolver->offsets.lock);
    if (!is_saver_at_work)
        threads_run(&resolver->threads, run_saving, resolver);
}

/* Reading every function is costly, so a note says which bytes it was checked against. */
static bool note_fits(struct result *result, const json_t *report, const json_t *note)
{
    if (json_object_get(report, "segments"))
        return facts_agree(report, note) && !facts_lack_offsets(note);
    const char *arch = json_text_at(report, "arch");
    if (!json_object_get(note, "segments") ||
        (arch[0] && strcmp(arch, json_text_at(note, "arch")) != 0))
        return false;
    const json_t *checked = json_object_get(note, "checked");
    if (checked && (uint64_t)json_integer_value(checked) == result_facts(result)->digest)
        return true;
    struct error ignored;
    CLEANUP(close_descriptor) int gsym = copy_result(result, &ignored);
    return gsym >= 0 && facts_cover(note, gsym);
}

static void copy_layout(json_t *to, const json_t *from)
{
    static const char *const keys[] = {"arch", "segments", "section_bases"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (json_object_get(from, keys[i]))
            json_object_set(to, keys[i], json_object_get(from, keys[i]));
}

json_t *offsets_report(struct resolver *resolver, struct result *result)
{
    json_t *report = own_report(result);
    if (!facts_lack_offsets(report))
        return report;
    json_auto_t *note = load_note(resolver, result_facts(result)->build_id);
    if (note_fits(result, report, note))
        copy_layout(report, note);
    return report;
}

json_t *report_of_answer(const struct query *query, const struct answer *answer)
{
    json_t *report = is_path_subject(query->subject)
                         ? own_report(answer->result)
                         : offsets_report(query->resolver, answer->result);
    json_object_set_new(report, "size",
                        json_integer((json_int_t)result_facts(answer->result)->size));
    json_object_update(report, answer->image);
    return report;
}

bool offsets_are_lacking(struct resolver *resolver, struct result *result)
{
    json_auto_t *report = offsets_report(resolver, result);
    return facts_lack_offsets(report);
}

void offsets_learn(struct resolver *resolver, struct result *result, json_t *facts)
{
    json_auto_t *own = own_report(result);
    json_auto_t *known = offsets_report(resolver, result);
    json_auto_t *note = json_object();
    copy_layout(note, facts);
    const bool says_more = !facts_lack_offsets(note) || !json_object_get(known, "segments");
    if (!facts_lack_offsets(own) || !says_more || !note_fits(result, own, note))
        return;
    json_object_set_new(note, "checked", json_integer((json_int_t)result_facts(result)->digest));
    save_behind(resolver, result_facts(result)->build_id, note);
    /* The fleet's store is to hear of it at the next chance. */
    struct build_id id;
    if (build_id_parse(&id, text_of(result_facts(result)->build_id)))
        followed_forget_offer(&resolver->followed, &id);
}

void offsets_inherit(struct resolver *resolver, struct result *result, const struct result *other)
{
    if (!other || other == result)
        return;
    json_auto_t *report = own_report(other);
    offsets_learn(resolver, result, report);
}

static bool is_operator(const struct resolver *resolver, uint32_t uid)
{
    return uid == 0 || uid == resolver->own.uid;
}

/* A user can make up the owners in a container, or on a mount of its own, which is nosuid. */
bool is_trusted_for_id(const struct query *query, const struct found *file)
{
    const struct resolver *resolver = query->resolver;
    if (!resolver->settings->sources.is_shared && !resolver->settings->remote_write)
        return true;
    struct statvfs mount;
    return is_operator(resolver, file->status.st_uid) &&
           !(file->status.st_mode & (S_IWGRP | S_IWOTH)) &&
           fstatvfs(file->descriptor, &mount) == 0 &&
           (is_operator(resolver, query->caller->credentials.uid) || !(mount.f_flag & ST_NOSUID)) &&
           is_among_own_mounts(file->descriptor);
}

void offsets_learn_from_path(const struct query *query, struct result *result,
                             const struct binary *image)
{
    struct resolver *resolver = query->resolver;
    const uint64_t seed =
        scramble((uint64_t)result_number(result)) + query->caller->credentials.uid;
    const uint64_t key = XXH3_64bits_withSeed(image->identity, strlen(image->identity), seed);
    _Atomic uint64_t *examined = &resolver->offsets.examined[key % EXAMINED_SLOTS];
    if (*examined == key)
        return;
    if (offsets_are_lacking(resolver, result) && is_trusted_for_id(query, &image->file)) {
        json_auto_t *facts = facts_of_binary(image);
        offsets_learn(resolver, result, facts);
    }
    *examined = key;
}
