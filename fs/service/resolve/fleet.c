#include "fs/service/resolve/fleet.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/service/common/log.h"
#include "fs/service/resolve/checksums.h"
#include "fs/service/resolve/conversion.h"
#include "fs/service/resolve/facts.h"
#include "fs/service/resolve/offsets.h"
#include "fs/service/resolve/survey.h"

#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#define GSYM_SUFFIX ".gsym"
#define FACTS_SUFFIX ".gsym.json"
#define MAX_FACTS_SIZE (8 * MIB)

enum { KEY_SIZE = 256, MAX_UPLOADS = 256 };
enum { FIRST_REVISION_WITH_CHECKSUMS = 2, REFUSED_FILE_SECONDS = 60 };

/* The store may expire a file, so an open offers it again after a while. */
enum { OFFER_SECONDS = 3600, RETRY_SECONDS = 60, MAX_OFFERS = 1 << 16 };

/* Other releases read and write these names, so they must not change. */
static void key_for(const struct resolver *resolver, const char *digits, uint32_t revision,
                    const char *suffix, char key[KEY_SIZE])
{
    format_into(key, KEY_SIZE, "%s-r%u-%s%s", digits, revision, resolver->options, suffix);
}

static json_t *read_facts(int descriptor, const char *digits)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || (uint64_t)status.st_size > MAX_FACTS_SIZE)
        return NULL;
    const size_t size = (size_t)status.st_size;
    CLEANUP(free_string) char *text = malloc(size + 1);
    json_auto_t *json =
        text && read_all_at(descriptor, text, size, 0) ? json_loadb(text, size, 0, NULL) : NULL;
    return strcmp(json_text_at(json, "build_id"), digits) == 0 ? json_incref(json) : NULL;
}

/* What the store has beside a file just now. `*facts` is NULL if it has nothing that can be used.
 */
static bool fetch_stored_facts(struct resolver *resolver, const struct wait_hooks *hooks,
                               const char *digits, uint32_t revision, json_t **facts,
                               struct error *error)
{
    char key[KEY_SIZE];
    key_for(resolver, digits, revision, FACTS_SUFFIX, key);
    struct remote_query query = {
        &resolver->discovery->remote, resolver->discovery->http, {.path = key, .hooks = hooks}};
    struct download file = {.descriptor = -1};
    *facts = NULL;
    if (!remote_fetch(&query, &file, error))
        return error->kind == ERROR_NOT_FOUND || error->kind == ERROR_LIMIT;
    *facts = read_facts(file.descriptor, digits);
    close_descriptor(&file.descriptor);
    return true;
}

json_t *fleet_fetch_facts(const struct query *query, const struct build_id *id, uint32_t revision)
{
    struct discovery *discovery = query->resolver->discovery;
    const struct build_id_text digits = build_id_format(id);
    const struct wait_hooks hooks = job_wait_hooks(query->job);
    char key[KEY_SIZE];
    key_for(query->resolver, digits.digits, revision, FACTS_SUFFIX, key);
    struct remote_query question = {
        &discovery->remote, discovery->http, {.path = key, .hooks = &hooks}};
    struct download_request request = {.name = key,
                                       .may_wait = true,
                                       .hooks = &hooks,
                                       .fetch = remote_fetch,
                                       .context = &question};
    struct download file = {.descriptor = -1};
    struct error ignored;
    if (!discovery->remote.is_configured ||
        !downloads_get(discovery->downloads, &request, &file, &ignored))
        return NULL;
    json_auto_t *facts = read_facts(file.descriptor, digits.digits);
    close_descriptor(&file.descriptor);
    downloads_drop(discovery->downloads, key);
    return facts ? facts_to_share(facts) : NULL;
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

/* A store that an older release wrote has no facts. */
static char *report_for(const struct build_id *id, json_t *stored, const struct download *file)
{
    json_auto_t *report = json_pack("{ss ss s{so} s[]}", "quality", quality_name(QUALITY_FULL),
                                    "build_id", build_id_format(id).digits, "inputs", "remote",
                                    json_of_text(file->url), "warnings");
    json_auto_t *facts = facts_to_share(stored);
    if (facts_cover(facts, file->descriptor))
        json_object_update_missing(report, facts);
    return json_dumps(report, JSON_COMPACT);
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
    if (!check_gsym(resolver, file->descriptor, &found, &answer->error))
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
                                       .options = resolver->options,
                                       .build_id = digits.digits,
                                       .source = file->url,
                                       .report = report,
                                       .maker = OPERATOR,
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

bool fleet_fetch(const struct query *query, const struct build_id *id, uint32_t revision,
                 const struct search_query *search, struct search_outcome *outcome,
                 struct answer *answer)
{
    struct discovery *discovery = search->discovery;
    char key[KEY_SIZE];
    char name[KEY_SIZE + sizeof REMOTE_IDENTITY];
    key_for(query->resolver, build_id_format(id).digits, revision, GSYM_SUFFIX, key);
    format_array(name, REMOTE_IDENTITY "%s", key);
    struct buffer *log = search->wants_log ? &outcome->log : NULL;
    struct remote_query question = {
        &discovery->remote, discovery->http, {.path = key, .hooks = &search->hooks, .log = log}};
    struct download_request request = {.name = name,
                                       .may_wait = search->may_wait,
                                       .hooks = &search->hooks,
                                       .fetch = remote_fetch,
                                       .context = &question};
    struct download file = {.descriptor = -1};
    const bool is_fetched = downloads_get(discovery->downloads, &request, &file, &answer->error);
    const bool is_checked = is_fetched && search->may_wait;
    const bool is_accepted = is_checked && accept_once(query, id, revision, name, &file, answer);
    close_descriptor(&file.descriptor);
    if (is_fetched && !is_checked) {
        outcome->is_unsure = true;
        return false;
    }
    if (is_checked)
        downloads_drop(discovery->downloads, name);
    if (is_accepted)
        return true;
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

static bool is_running(void *context, uint64_t done, uint64_t total)
{
    const struct resolver *resolver = context;
    (void)done;
    (void)total;
    return !resolver->jobs.is_closed;
}

/* What `cache add` published has no identity. What came from the store does not go back. */
static bool is_shareable(const struct resolver *resolver, const struct result_facts *facts)
{
    return resolver->settings->remote_write && resolver->discovery->remote.is_configured &&
           facts->quality == QUALITY_FULL && facts->revision == CONVERTER_REVISION &&
           facts->identity[0] && !starts_with(facts->identity, REMOTE_IDENTITY);
}

static bool send_result(struct resolver *resolver, const struct remote_query *query,
                        struct result *result, struct error *error)
{
    pthread_mutex_lock(&resolver->uploads.sending);
    int file = resolver->jobs.is_closed ? -1 : copy_result(result, error);
    const bool is_sent = file >= 0 && remote_upload(query, file, result_facts(result)->size, error);
    close_descriptor(&file);
    pthread_mutex_unlock(&resolver->uploads.sending);
    return is_sent || (resolver->jobs.is_closed && fail(error, ERROR_SYSTEM, "gsymfs is stopping"));
}

/* Whether the store's facts say as much as these. */
static bool store_knows(const json_t *stored, const json_t *facts)
{
    if (!json_object_get(facts, "segments"))
        return stored != NULL;
    if (facts_lack_offsets(facts))
        return facts_agree(facts, stored);
    return facts_agree(stored, facts) && !facts_lack_offsets(stored);
}

/* `*stored` is a new reference, or NULL if the store has nothing that can be used. */
static bool facts_in_store(struct resolver *resolver, struct remote_query query,
                           const struct result *result, json_t **stored, struct error *error)
{
    const char *digits = result_facts(result)->build_id;
    char key[KEY_SIZE];
    key_for(resolver, digits, CONVERTER_REVISION, FACTS_SUFFIX, key);
    query.request.path = key;
    struct download file = {.descriptor = -1};
    if (!remote_fetch_for_writer(query, &file, error))
        return false;
    *stored = file.descriptor >= 0 ? read_facts(file.descriptor, digits) : NULL;
    close_descriptor(&file.descriptor);
    return true;
}

/* Adds what the stored facts lack: the result's own, or the digest of the store's file. */
static bool send_facts(struct resolver *resolver, struct remote_query query, struct result *result,
                       json_t *stored, uint64_t digest, struct error *error)
{
    char key[KEY_SIZE];
    key_for(resolver, result_facts(result)->build_id, CONVERTER_REVISION, FACTS_SUFFIX, key);
    query.request.path = key;
    json_auto_t *report = offsets_report(resolver, result);
    json_auto_t *own = facts_to_share(report);
    const bool is_known = store_knows(stored, own);
    if (is_known && checksums_include(stored, digest))
        return true;
    json_auto_t *facts = facts_to_share(is_known ? stored : own);
    json_object_set_new(facts, "build_id", json_string(result_facts(result)->build_id));
    checksums_set(facts, digest, stored);
    CLEANUP(close_descriptor) int file = memfd_create("facts", MFD_CLOEXEC);
    if (file < 0 || json_dumpfd(facts, file, JSON_COMPACT) != 0)
        return fail_errno(error, "cannot copy a report");
    return remote_upload(&query, file, (uint64_t)lseek(file, 0, SEEK_CUR), error);
}

/* Only a download shows a changed byte. */
static bool digest_in_store(struct resolver *resolver, struct remote_query query, bool *is_there,
                            uint64_t *digest, struct error *error)
{
    CLEANUP(source_unmap) struct source source = {0};
    struct download file = {.descriptor = -1};
    pthread_mutex_lock(&resolver->uploads.sending);
    const bool is_answered = remote_fetch_for_writer(query, &file, error);
    *is_there = file.descriptor >= 0;
    const bool is_read = *is_there && source_map(&source, file.descriptor, error);
    close_descriptor(&file.descriptor);
    pthread_mutex_unlock(&resolver->uploads.sending);
    if (is_read)
        *digest = XXH3_64bits(source.memory, source.size);
    return *is_there ? is_read : is_answered;
}

/*
 * The facts go first, so that whoever finds the file finds its checksum. But they would condemn a
 * file that is there with no checksum, so that is replaced first. They are looked at again at the
 * end, because another writer may have replaced them meanwhile.
 */
static bool send_both(struct resolver *resolver, const struct remote_query *query,
                      struct result *result, json_t *stored, struct error *error)
{
    const uint64_t digest = result_facts(result)->digest;
    const bool has_unlisted_file = !checksums_exist(stored) && remote_has(query);
    if (!has_unlisted_file && !send_facts(resolver, *query, result, stored, digest, error))
        return false;
    if (!send_result(resolver, query, result, error))
        return false;
    json_auto_t *latest = NULL;
    if (!facts_in_store(resolver, *query, result, &latest, error) ||
        !send_facts(resolver, *query, result, latest, digest, error))
        return false;
    resolver->counters.uploads++;
    log_outcome("%s: uploaded to %s", result_facts(result)->build_id, query->remote->server.label);
    return true;
}

static bool fail_upload(struct resolver *resolver, const char *outcome, struct error *error)
{
    resolver->counters.failed_uploads++;
    return fail_in(error, outcome);
}

static bool put_in_store(struct resolver *resolver, struct result *result, bool replaces,
                         struct error *error)
{
    const struct result_facts *facts = result_facts(result);
    const struct wait_hooks hooks = {.context = resolver, .progress = is_running};
    char key[KEY_SIZE];
    key_for(resolver, facts->build_id, CONVERTER_REVISION, GSYM_SUFFIX, key);
    const struct remote_query query = {
        &resolver->discovery->remote, resolver->discovery->http, {.path = key, .hooks = &hooks}};
    uint64_t digest = 0;
    bool is_there = false;
    json_auto_t *stored = NULL;
    if ((!replaces && !digest_in_store(resolver, query, &is_there, &digest, error)) ||
        !facts_in_store(resolver, query, result, &stored, error))
        return fail_upload(resolver, "not uploaded", error);
    const bool is_sound =
        is_there && (digest == facts->digest || checksums_include(stored, digest));
    if (is_there && !is_sound && checksums_exist(stored))
        log_line("%s: the store's file does not match its checksum, and is sent again",
                 facts->build_id);
    if (is_sound)
        return send_facts(resolver, query, result, stored, digest, error) ||
               fail_upload(resolver, "its segments and checksum were not uploaded", error);
    return send_both(resolver, &query, result, stored, error) ||
           fail_upload(resolver, "not uploaded", error);
}

/* A result that is served but not published may be from a half-written file. */
static bool may_upload(const struct resolver *resolver, const struct result *result)
{
    const struct result_facts *facts = result_facts(result);
    if (!is_shareable(resolver, facts))
        return false;
    CLEANUP(result_release)
    struct result *published = cache_find_id(resolver->cache, facts->build_id, facts->options);
    return !published || published == result;
}

bool fleet_withholds(const struct resolver *resolver, const struct result *result)
{
    return !may_upload(resolver, result) &&
           !starts_with(result_facts(result)->identity, REMOTE_IDENTITY);
}

bool fleet_upload(struct resolver *resolver, struct result *result, bool is_new,
                  struct error *error)
{
    return !may_upload(resolver, result) || put_in_store(resolver, result, is_new, error);
}

bool fleet_publish(struct resolver *resolver, struct result *result, struct error *error)
{
    const struct result_facts *facts = result_facts(result);
    if (facts->quality != QUALITY_FULL)
        return fail(error, ERROR_NOT_FOUND,
                    "not uploaded: its quality is \"%s\", and the store takes only full results",
                    quality_name(facts->quality));
    if (facts->revision != CONVERTER_REVISION)
        return fail(error, ERROR_NOT_FOUND,
                    "not uploaded: its ID keeps a better result, of converter revision %u",
                    facts->revision);
    return put_in_store(resolver, result, true, error);
}

void fleet_describe(const struct resolver *resolver, const struct result *result, json_t *report)
{
    const struct result_facts *facts = result_facts(result);
    if (!is_full(result))
        return;
    char key[KEY_SIZE];
    key_for(resolver, facts->build_id, facts->revision, GSYM_SUFFIX, key);
    json_t *store = json_pack("{ss}", "name", key);
    checksums_set(store, facts->digest, NULL);
    json_object_set_new(report, "store", store);
}

/* Keeps the result from being offered for a while. False if it is kept already, unless forced. */
static bool hold_back(struct resolver *resolver, const struct result *result, uint64_t seconds,
                      bool is_forced)
{
    const uint64_t now = (uint64_t)clock_seconds();
    const uint64_t number = (uint64_t)result_number(result);
    pthread_mutex_lock(&resolver->uploads.lock);
    if (resolver->uploads.held_until.count >= MAX_OFFERS)
        table_deinit(&resolver->uploads.held_until);
    const bool is_held = (is_forced || table_get(&resolver->uploads.held_until, number) <= now) &&
                         table_set(&resolver->uploads.held_until, number, now + seconds);
    pthread_mutex_unlock(&resolver->uploads.lock);
    return is_held;
}

struct upload {
    struct resolver *resolver;
    struct result *result;
    bool is_new;
};

static void end_upload(struct upload *upload)
{
    struct resolver *resolver = upload->resolver;
    result_release(&upload->result);
    free(upload);
    resolver->uploads.count--;
}

static void run_upload(void *context)
{
    struct upload *upload = context;
    struct resolver *resolver = upload->resolver;
    struct error error;
    if (!fleet_upload(resolver, upload->result, upload->is_new, &error) &&
        !resolver->jobs.is_closed) {
        log_line("%s: %s", result_facts(upload->result)->build_id, error.message);
        hold_back(resolver, upload->result, RETRY_SECONDS, true);
    }
    end_upload(upload);
}

void fleet_offer(struct resolver *resolver, struct result *result, bool is_new)
{
    if (!is_shareable(resolver, result_facts(result)) || resolver->uploads.count >= MAX_UPLOADS ||
        !hold_back(resolver, result, OFFER_SECONDS, false))
        return;
    struct upload *upload = malloc(sizeof *upload);
    if (!upload)
        return;
    *upload = (struct upload){resolver, result_retain(result), is_new};
    resolver->uploads.count++;
    if (!threads_run(&resolver->threads, run_upload, upload))
        end_upload(upload);
}
