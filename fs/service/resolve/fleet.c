#include "fs/service/resolve/fleet.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/service/common/log.h"

#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

enum { KEY_SIZE = 256, MAX_UPLOADS = 256, UPLOAD_TRIES = 3, COPY_SIZE = 1 << 16 };

/* The store may expire a file, so an open offers it again after a while. */
enum { OFFER_SECONDS = 3600, RETRY_SECONDS = 60, MAX_OFFERS = 1 << 16 };

/* Other releases read and write these names, so they must not change. */
static void key_for(const struct service *service, const char *digits, char key[KEY_SIZE])
{
    format_into(key, KEY_SIZE, "%s-r%d-%s.gsym", digits, CONVERTER_REVISION, service->options);
}

static bool accept_file(struct job *job, const struct build_id *id, const char *name,
                        struct download *file, struct answer *answer)
{
    struct service *service = job->service;
    struct build_id found;
    struct stat status;
    CLEANUP(work_deinit) struct work work;
    work_init(&work, WORK_VERIFY, file->descriptor, file->url);
    if (!run_in_turn(service, job->uid, &work, &answer->error))
        return false;
    if (!check_gsym(service, file->descriptor, &found, &answer->error) ||
        (fstat(file->descriptor, &status) != 0 && !fail_errno(&answer->error, "cannot read")))
        return fail_in(&answer->error, file->url);
    const struct build_id_text digits = build_id_format(&found);
    if (!build_id_equal(&found, id))
        return fail(&answer->error, ERROR_DAMAGED, "%s: it is the GSYM of another ID, %s",
                    file->url, digits.digits);
    json_auto_t *json =
        json_pack("{ss ss s{so} s[]}", "quality", quality_name(QUALITY_FULL), "build_id",
                  digits.digits, "inputs", "remote", json_of_text(file->url), "warnings");
    CLEANUP(free_string) char *report = json_dumps(json, JSON_COMPACT);
    const struct result_facts facts = {.identity = name,
                                       .options = service->options,
                                       .build_id = digits.digits,
                                       .source = file->url,
                                       .report = report,
                                       .maker = OPERATOR,
                                       .revision = CONVERTER_REVISION,
                                       .quality = QUALITY_FULL,
                                       .size = (uint64_t)status.st_size,
                                       .digest = work.digest};
    answer_take(answer, cache_put(service->cache, &facts, file->descriptor));
    file->descriptor = -1;
    if (!answer->result)
        return fail_memory(&answer->error);
    cache_publish(answer->result, false);
    service->counters.fetches++;
    log_outcome("%s: fetched from %s", digits.digits, file->url);
    return true;
}

/* True if the store's file was accepted, by this job or by another that has just ended. */
static bool accept_once(struct job *job, const struct build_id *id, const char *name,
                        struct download *file, struct answer *answer)
{
    struct service *service = job->service;
    struct ticket ticket = {.key = XXH3_64bits_withSeed(name, strlen(name), service->seed),
                            .uid = job->uid,
                            .subject = job->subject,
                            .is_public = true};
    while (!queue_join(&service->queue, &ticket)) {
    }
    answer_take(answer,
                cache_find_id(service->cache, build_id_format(id).digits, service->options));
    if (answer->result && strcmp(result_facts(answer->result)->identity, name) != 0)
        result_release(&answer->result);
    const bool is_accepted = answer->result || accept_file(job, id, name, file, answer);
    queue_leave(&service->queue, &ticket);
    return is_accepted;
}

bool fleet_fetch(struct job *job, const struct build_id *id, struct answer *answer)
{
    struct discovery *discovery = job->service->discovery;
    struct search *search = &job->search;
    char key[KEY_SIZE];
    char name[KEY_SIZE + sizeof REMOTE_IDENTITY];
    key_for(job->service, build_id_format(id).digits, key);
    format_array(name, REMOTE_IDENTITY "%s", key);
    struct remote_query query = {&discovery->remote,
                                 discovery->http,
                                 {.path = key, .hooks = &search->hooks, .log = &search->log}};
    struct download_request request = {.name = name,
                                       .may_wait = search->reach == REACH_ALL,
                                       .hooks = &search->hooks,
                                       .fetch = remote_fetch,
                                       .context = &query};
    struct download file = {.descriptor = -1};
    const bool is_fetched = downloads_get(discovery->downloads, &request, &file, &answer->error);
    const bool is_accepted =
        is_fetched && request.may_wait && accept_once(job, id, name, &file, answer);
    close_descriptor(&file.descriptor);
    search->is_unsure |= request.is_unknown || (is_fetched && !request.may_wait);
    if (is_fetched && request.may_wait)
        downloads_drop(discovery->downloads, name);
    if (is_accepted || (is_fetched && !request.may_wait))
        return is_accepted;
    if (is_fetched || !request.was_fetched)
        search_note(search, discovery->remote.server.label, answer->error.message);
    if (is_fetched)
        log_line("a file in the remote store is refused: %s", answer->error.message);
    search_record_failure(search, &answer->error);
    answer->quality = 0;
    return false;
}

int copy_result(struct result *result, struct error *error)
{
    const uint64_t size = result_facts(result)->size;
    uint8_t data[COPY_SIZE];
    int file = memfd_create("copy", MFD_CLOEXEC);
    if (file < 0)
        error_set_errno(error, "cannot copy a result");
    for (uint64_t offset = 0; file >= 0 && offset < size; offset += sizeof data) {
        const size_t part = MIN(size - offset, sizeof data);
        if (!result_read(result, data, part, offset, error) ||
            !(write_all(file, data, part) || fail_errno(error, "cannot copy a result")))
            close_descriptor(&file);
    }
    return file;
}

/* An upload may outlast the onlooker. */
static bool is_running(void *service, uint64_t done, uint64_t total)
{
    (void)done;
    (void)total;
    return !((const struct service *)service)->is_stopping;
}

/* What `cache add` published has no identity. What came from the store does not go back. */
static bool is_shareable(const struct service *service, const struct result_facts *facts)
{
    return service->settings->remote_write && service->discovery->remote.is_configured &&
           facts->quality == QUALITY_FULL && facts->revision == CONVERTER_REVISION &&
           facts->identity[0] && !starts_with(facts->identity, REMOTE_IDENTITY);
}

/* One at a time, because each holds a copy of its result in memory. */
static bool send_result(struct service *service, const struct remote_query *query,
                        struct result *result, struct error *error)
{
    pthread_mutex_lock(&service->upload_lock);
    int file = service->is_stopping ? -1 : copy_result(result, error);
    bool is_sent = false;
    for (uint32_t tries = 0; file >= 0 && !is_sent && tries < UPLOAD_TRIES && !service->is_stopping;
         tries++)
        is_sent = remote_upload(query, file, result_facts(result)->size, error);
    close_descriptor(&file);
    pthread_mutex_unlock(&service->upload_lock);
    return is_sent || (service->is_stopping && fail(error, ERROR_SYSTEM, "gsymfs is stopping"));
}

bool fleet_upload(struct service *service, struct result *result, bool is_new, struct error *error)
{
    const struct result_facts *facts = result_facts(result);
    if (!is_shareable(service, facts))
        return true;
    const struct wait_hooks hooks = {.context = service, .progress = is_running};
    char key[KEY_SIZE];
    key_for(service, facts->build_id, key);
    const struct remote_query query = {
        &service->discovery->remote, service->discovery->http, {.path = key, .hooks = &hooks}};
    if (!is_new && remote_has(&query))
        return true;
    if (!send_result(service, &query, result, error)) {
        service->counters.failed_uploads++;
        return fail_in(error, "not uploaded");
    }
    service->counters.uploads++;
    log_outcome("%s: uploaded to %s", facts->build_id, service->discovery->remote.server.label);
    return true;
}

/* Keeps the result from being offered for a while. False if it is kept already, unless forced. */
static bool hold_back(struct service *service, const struct result *result, uint64_t seconds,
                      bool is_forced)
{
    const uint64_t now = (uint64_t)clock_seconds();
    const uint64_t number = (uint64_t)result_number(result);
    pthread_mutex_lock(&service->offer_lock);
    if (service->offers.count >= MAX_OFFERS)
        table_deinit(&service->offers);
    const bool is_held = (is_forced || table_get(&service->offers, number) <= now) &&
                         table_set(&service->offers, number, now + seconds);
    pthread_mutex_unlock(&service->offer_lock);
    return is_held;
}

struct upload {
    struct service *service;
    struct result *result;
    bool is_new;
};

static void end_upload(struct upload *upload)
{
    struct service *service = upload->service;
    result_release(&upload->result);
    free(upload);
    service->uploading--;
}

static void run_upload(void *context)
{
    struct upload *upload = context;
    struct service *service = upload->service;
    struct error error;
    if (!fleet_upload(service, upload->result, upload->is_new, &error) && !service->is_stopping) {
        log_line("%s: %s", result_facts(upload->result)->build_id, error.message);
        hold_back(service, upload->result, RETRY_SECONDS, true);
    }
    end_upload(upload);
}

void fleet_offer(struct service *service, struct result *result, bool is_new)
{
    if (!is_shareable(service, result_facts(result)) || service->uploading >= MAX_UPLOADS ||
        !hold_back(service, result, OFFER_SECONDS, false))
        return;
    struct upload *upload = malloc(sizeof *upload);
    if (!upload)
        return;
    *upload = (struct upload){service, result_retain(result), is_new};
    service->uploading++;
    if (!threads_run(&service->threads, run_upload, upload))
        end_upload(upload);
}
