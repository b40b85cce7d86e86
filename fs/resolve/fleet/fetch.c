#include "fs/resolve/fleet/fetch.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/report/facts.h"
#include "discovery/store/checksums.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/fleet/files.h"
#include "fs/resolve/results/conversion.h"
#include "fs/resolve/results/record.h"
#include "fs/resolve/results/survey.h"

#include <xxhash.h>

enum { FIRST_REVISION_WITH_CHECKSUMS = 2, REFUSED_FILE_SECONDS = 60 };

/* What the store has beside a file just now. `*facts` is NULL if it has nothing that can be used.
 */
static bool fetch_stored_facts(struct resolver *resolver, const struct wait_hooks *hooks,
                               const char *digits, uint32_t revision, json_t **facts,
                               struct error *error)
{
    char key[FLEET_KEY_SIZE];
    fleet_key(resolver, digits, revision, FACTS_SUFFIX, key);
    struct remote_query query = {
        &resolver->discovery->remote, resolver->discovery->http, {.path = key, .hooks = hooks}};
    struct download file = {.descriptor = -1};
    *facts = NULL;
    if (!remote_fetch(&query, &file, error))
        return error->kind == ERROR_NOT_FOUND || error->kind == ERROR_LIMIT;
    *facts = fleet_read_facts(file.descriptor, digits);
    close_descriptor(&file.descriptor);
    return true;
}

json_t *fleet_fetch_facts(const struct query *query, const struct build_id *id, uint32_t revision,
                          struct error *trouble)
{
    struct discovery *discovery = query->resolver->discovery;
    const struct build_id_text digits = build_id_format(id);
    const struct wait_hooks hooks = job_wait_hooks(query->job);
    char key[FLEET_KEY_SIZE];
    fleet_key(query->resolver, digits.digits, revision, FACTS_SUFFIX, key);
    struct remote_query question = {
        &discovery->remote, discovery->http, {.path = key, .hooks = &hooks}};
    struct download_request request = {.name = key,
                                       .may_wait = true,
                                       .hooks = &hooks,
                                       .fetch = remote_fetch,
                                       .context = &question};
    struct download file = {.descriptor = -1};
    struct error error;
    if (!discovery->remote.is_configured)
        return NULL;
    if (!downloads_get(discovery->downloads, &request, &file, &error)) {
        keep_if_passing(trouble, &error);
        return NULL;
    }
    json_t *facts = fleet_read_facts(file.descriptor, digits.digits);
    close_descriptor(&file.descriptor);
    downloads_drop(discovery->downloads, key);
    return facts;
}

/* Also gives the stored facts. A checksum that may exist but cannot be had fails the file. */
static bool check_checksum(const struct query *query, const char *digits, uint32_t revision,
                           uint64_t digest, json_t **stored, struct error *error)
{
    const struct wait_hooks hooks = job_wait_hooks(query->job);
    struct error failure;
    if (!fetch_stored_facts(query->resolver, &hooks, digits, revision, stored, &failure) &&
        revision >= FIRST_REVISION_WITH_CHECKSUMS)
        return fail(error, failure.kind, "its checksum could not be had: %s", failure.message);
    return !checksums_exist(*stored) || checksums_include(*stored, digest) ||
           fail(error, ERROR_DAMAGED, "it does not match its checksum");
}

/* The store's facts count only if their segments cover the file's functions. Revision 1 has none.
 */
static char *report_for(const struct build_id *id, json_t *stored, const struct download *file)
{
    json_auto_t *report = json_pack("{ss ss s{so} s[]}", "quality", quality_name(QUALITY_FULL),
                                    "build_id", build_id_format(id).digits, "inputs", "remote",
                                    json_of_text(file->url), "warnings");
    CLEANUP(source_unmap) struct source gsym = {0};
    CLEANUP(image_deinit) struct image offered = {0};
    CLEANUP(image_deinit) struct image known = {0};
    struct error ignored;
    image_from_json(&offered, stored);
    if (source_map(&gsym, file->descriptor, &ignored) &&
        record_learn(&known, (struct span){gsym.memory, gsym.size}, &offered))
        json_object_update_missing_new(report, facts_to_share(stored, &offered));
    return json_dumps(report, JSON_COMPACT);
}

/* No ID leads to what a guest has fetched, and it is found again only through the same store. */
static const char *variant_of(const struct resolver *resolver)
{
    return resolver->settings->is_guest ? resolver->discovery->remote.server.label : "";
}

static bool accept_file(const struct query *query, const struct build_id *id, uint32_t revision,
                        const char *name, struct download *file, struct answer *answer)
{
    struct resolver *resolver = query->resolver;
    struct build_id found;
    struct stat status;
    CLEANUP(work_deinit) struct work work;
    work_init(&work, WORK_VERIFY, file->descriptor, file->url);
    work.job = query->job;
    if (!workers_run(&resolver->workers, &work, &answer->error))
        return false;
    if (fstat(file->descriptor, &status) != 0)
        return fail_errno(&answer->error, "%s: cannot read", file->url);
    if (!check_gsym(file->descriptor, resolver->settings->output.gsym_version ?: 1, &found,
                    &answer->error))
        return fail_in(&answer->error, file->url);
    const struct build_id_text digits = build_id_format(&found);
    if (!build_id_equal(&found, id))
        return fail(&answer->error, ERROR_DAMAGED, "%s: it is the GSYM of another ID, %s",
                    file->url, digits.digits);
    json_auto_t *stored = NULL;
    if (!check_checksum(query, digits.digits, revision, work.digest, &stored, &answer->error))
        return fail_in(&answer->error, file->url);
    CLEANUP(free_string) char *report = report_for(id, stored, file);
    const struct result_facts facts = {.identity = name,
                                       .variant = variant_of(resolver),
                                       .options = resolver->options,
                                       .build_id = digits.digits,
                                       .source = file->url,
                                       .report = report,
                                       .maker = resolver->settings->is_guest ? GUEST : OPERATOR,
                                       .revision = revision,
                                       .quality = QUALITY_FULL,
                                       .size = (uint64_t)status.st_size,
                                       .digest = work.digest};
    survey_before_storing(resolver, facts.size);
    answer_take(answer, cache_put(resolver->cache, &facts, file->descriptor));
    file->descriptor = -1;
    if (!answer->result)
        return fail_memory(&answer->error);
    answer_take(answer, cache_publish_if_better(answer->result, false));
    resolver->counters.fetches++;
    log_outcome("%s: fetched from %s", digits.digits, file->url);
    return true;
}

/* True if the store's file was accepted, by this job or by another that has just ended. */
static bool accept_once(const struct query *query, const struct build_id *id, uint32_t revision,
                        const char *name, struct download *file, struct answer *answer)
{
    struct resolver *resolver = query->resolver;
    const uint64_t claim = XXH3_64bits_withSeed(name, strlen(name), resolver->seed) | 1;
    while (!job_claim(query->job, claim))
        if (!job_goes_on(query->job, &answer->error))
            return false;
    answer_take(answer,
                cache_find_id(resolver->cache, build_id_format(id).digits, resolver->options));
    if (answer->result && strcmp(result_facts(answer->result)->identity, name) != 0)
        result_release(&answer->result);
    const bool is_accepted = answer->result || accept_file(query, id, revision, name, file, answer);
    job_release_claim(query->job);
    return is_accepted;
}

/* The file is not downloaded again at once, unless the fault was this machine's. */
static void refuse_file(struct remote *remote, const char *key, const struct error *cause)
{
    log_line("a file in the remote store is refused: %s", cause->message);
    if (cause->kind != ERROR_SYSTEM && cause->kind != ERROR_BUSY)
        server_rest_file(&remote->server, key, cause, REFUSED_FILE_SECONDS);
}

static bool download(const struct query *query, const struct build_id *id, uint32_t revision,
                     const char *name, const struct search_query *search,
                     struct search_outcome *outcome, struct answer *answer)
{
    struct discovery *discovery = search->discovery;
    const char *key = name + strlen(REMOTE_IDENTITY);
    struct buffer *log = search->wants_log ? &outcome->log : NULL;
    struct remote_query question = {
        &discovery->remote, discovery->http, {.path = key, .hooks = &search->hooks, .log = log}};
    const bool may_be_uploaded =
        query->resolver->settings->listen.address && revision == CONVERTER_REVISION;
    struct download_request request = {.name = name,
                                       .may_wait = search->may_wait,
                                       .longest_miss = may_be_uploaded ? REPLICA_MISS_TIME : 0,
                                       .hooks = &search->hooks,
                                       .fetch = remote_fetch,
                                       .context = &question};
    struct download file = {.descriptor = -1};
    const bool has_come = downloads_get(discovery->downloads, &request, &file, &answer->error);
    const bool is_checked = has_come && search->may_wait;
    const bool is_accepted = is_checked && accept_once(query, id, revision, name, &file, answer);
    close_descriptor(&file.descriptor);
    if (has_come && !is_checked) {
        outcome->is_unsure = true;
        return false;
    }
    if (is_checked)
        downloads_drop(discovery->downloads, name);
    if (is_accepted) {
        followed_note_fetch(&query->resolver->followed, id);
        return true;
    }
    outcome->is_unsure |= request.is_unknown;
    if (is_checked || !request.was_fetched)
        search_note(search, outcome, discovery->remote.server.label, answer->error.message);
    const struct remote_notes notes = remote_notes(&discovery->remote);
    if (notes.refusal[0] && !strstr(answer->error.message, notes.refusal))
        search_note(search, outcome, "the store's last refusal", notes.refusal);
    if (is_checked && !query->job->is_called_off)
        refuse_file(&discovery->remote, key, &answer->error);
    search_record_failure(outcome, &answer->error);
    answer->quality = 0;
    return false;
}

/* A guest follows no ID, so it learns of a corrected file by fetching it again. */
bool fleet_fetch(const struct query *query, const struct build_id *id, uint32_t revision,
                 const struct search_query *search, struct search_outcome *outcome,
                 struct answer *answer)
{
    enum { GUEST_SECONDS = 86400 };
    struct resolver *resolver = query->resolver;
    char name[FLEET_KEY_SIZE + sizeof REMOTE_IDENTITY] = REMOTE_IDENTITY;
    fleet_key(resolver, build_id_format(id).digits, revision, GSYM_SUFFIX, name + strlen(name));
    CLEANUP(result_list_deinit) result_list kept = {0};
    if (resolver->settings->is_guest)
        cache_find(resolver->cache, name, variant_of(resolver), &kept);
    const bool is_recent =
        kept.count && time(NULL) - result_facts(kept.items[0])->created < GUEST_SECONDS;
    if (!is_recent && download(query, id, revision, name, search, outcome, answer))
        return true;
    if (kept.count)
        answer_share(answer, kept.items[0]);
    return kept.count != 0;
}

void fleet_keep_sent(struct resolver *resolver, const struct build_id *id, struct result *sent)
{
    char name[FLEET_KEY_SIZE + sizeof REMOTE_IDENTITY] = REMOTE_IDENTITY;
    struct result_facts facts = *result_facts(sent);
    struct error ignored;
    fleet_key(resolver, facts.build_id, facts.revision, GSYM_SUFFIX, name + strlen(name));
    facts.identity = name;
    facts.variant = variant_of(resolver);
    facts.trace = (struct span){0};
    const int file = copy_result(sent, &ignored);
    CLEANUP(result_release)
    struct result *copy = file < 0 ? NULL : cache_put(resolver->cache, &facts, file);
    CLEANUP(result_release)
    struct result *winner = copy ? cache_publish_if_better(copy, false) : NULL;
    if (winner)
        followed_note_fetch(&resolver->followed, id);
}

/* For a result whose successor cannot be kept. It would be served again once that is forgotten. */
static void drop_replaced(struct result *replaced, const struct error *cause)
{
    const bool is_dropped = cache_discard(replaced);
    log_line("%s: the store's file was replaced, and the old one is %s: %s",
             result_facts(replaced)->build_id, is_dropped ? "dropped" : "kept, as it was uploaded",
             cause->message);
}

static bool accept_successor(const struct query *query, const struct build_id *id,
                             struct result *replaced, const char *key, struct download *file)
{
    struct resolver *resolver = query->resolver;
    const struct result_facts *facts = result_facts(replaced);
    CLEANUP(answer_deinit) struct answer answer;
    answer_init(&answer);
    if (!accept_file(query, id, facts->revision, facts->identity, file, &answer)) {
        if (!query->job->is_called_off)
            refuse_file(&resolver->discovery->remote, key, &answer.error);
        return false;
    }
    if (cache_await(answer.result, &answer.error))
        log_line("%s: the store's file was replaced, and the new one is served", facts->build_id);
    else
        drop_replaced(replaced, &answer.error);
    return true;
}

/* The latest checksum spares the download. Only the file itself can show that it is another. */
bool fleet_fetch_successor(const struct query *query, const struct build_id *id,
                           struct result *fetched)
{
    struct resolver *resolver = query->resolver;
    const struct result_facts *facts = result_facts(fetched);
    const struct wait_hooks hooks = job_wait_hooks(query->job);
    json_auto_t *stored = NULL;
    struct error error;
    if (!fetch_stored_facts(resolver, &hooks, facts->build_id, facts->revision, &stored, &error))
        return false;
    if (checksums_begin_with(stored, facts->digest))
        return true;
    char key[FLEET_KEY_SIZE];
    fleet_key(resolver, facts->build_id, facts->revision, GSYM_SUFFIX, key);
    struct remote_query question = {
        &resolver->discovery->remote, resolver->discovery->http, {.path = key, .hooks = &hooks}};
    struct download file = {.descriptor = -1};
    if (!remote_fetch(&question, &file, &error)) {
        if (error.kind == ERROR_LIMIT && checksums_exist(stored))
            drop_replaced(fetched, &error);
        return error.kind == ERROR_NOT_FOUND || error.kind == ERROR_LIMIT;
    }
    uint64_t digest = 0;
    const bool is_current =
        fleet_read_digest(file.descriptor, &digest, &error) &&
        (digest == facts->digest || accept_successor(query, id, fetched, key, &file));
    close_descriptor(&file.descriptor);
    return is_current;
}
