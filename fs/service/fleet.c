#include "fs/service/fleet.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/service/log.h"

#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

enum { KEY_SIZE = 256, MAX_UPLOADS = 256, UPLOAD_TRIES = 3, COPY_SIZE = 1 << 16 };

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

struct upload {
    struct service *service;
    struct result *result;
};

/* An upload may outlast the onlooker. */
static bool is_running(void *service, uint64_t done, uint64_t total)
{
    (void)done;
    (void)total;
    return !((const struct service *)service)->is_stopping;
}

static bool send_result(struct service *service, struct result *result, struct error *error)
{
    const struct result_facts *facts = result_facts(result);
    const struct wait_hooks hooks = {.context = service, .progress = is_running};
    CLEANUP(buffer_deinit) struct buffer log = {0};
    CLEANUP(close_descriptor) int file = copy_result(result, error);
    char key[KEY_SIZE];
    key_for(service, facts->build_id, key);
    const struct remote_query query = {&service->discovery->remote,
                                       service->discovery->http,
                                       {.path = key, .hooks = &hooks, .log = &log}};
    for (uint32_t tries = 0; file >= 0 && tries < UPLOAD_TRIES; tries++) {
        if (remote_upload(&query, file, facts->size, error))
            return true;
        if (service->is_stopping)
            break;
    }
    return false;
}

/* One at a time, because each holds a copy of its result in memory. */
static void run_upload(void *context)
{
    struct upload *upload = context;
    struct service *service = upload->service;
    const char *digits = result_facts(upload->result)->build_id;
    struct error error;
    pthread_mutex_lock(&service->upload_lock);
    if (!service->is_stopping && send_result(service, upload->result, &error)) {
        service->counters.uploads++;
        log_outcome("%s: uploaded to %s", digits, service->discovery->remote.server.label);
    } else if (!service->is_stopping) {
        service->counters.failed_uploads++;
        log_line("%s: not uploaded: %s", digits, error.message);
    }
    pthread_mutex_unlock(&service->upload_lock);
    result_release(&upload->result);
    free(upload);
    service->uploading--;
}

static _Atomic int64_t *slot_of(struct service *service, const struct result *result)
{
    return &service->owed[result_number(result) % OWED_SLOTS];
}

void fleet_owe(struct service *service, const struct result *result)
{
    if (service->settings->remote_write && service->discovery->remote.is_configured)
        *slot_of(service, result) = result_number(result);
}

void fleet_pay(struct service *service, struct result *result)
{
    int64_t number = result_number(result);
    if (service->uploading >= MAX_UPLOADS ||
        !atomic_compare_exchange_strong(slot_of(service, result), &number, 0))
        return;
    struct upload *upload = malloc(sizeof *upload);
    if (!upload)
        return;
    *upload = (struct upload){service, result_retain(result)};
    service->uploading++;
    if (threads_run(&service->threads, run_upload, upload))
        return;
    service->uploading--;
    result_release(&upload->result);
    free(upload);
}
