#include "fs/resolve/fleet/send.h"

#include "convert/base/system.h"
#include "convert/report/facts.h"
#include "discovery/store/checksums.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/fleet/files.h"
#include "fs/resolve/results/record.h"

#include <sys/mman.h>
#include <unistd.h>

static bool is_running(void *context, uint64_t done, uint64_t total)
{
    const struct resolver *resolver = context;
    (void)done;
    (void)total;
    return !resolver->jobs.is_closed;
}

static bool send_result(struct resolver *resolver, const struct remote_query *query,
                        struct result *result, struct error *error)
{
    pthread_mutex_lock(&resolver->sending);
    int file = resolver->jobs.is_closed ? -1 : copy_result(result, error);
    const bool is_sent = file >= 0 && remote_upload(query, file, result_facts(result)->size, error);
    close_descriptor(&file);
    pthread_mutex_unlock(&resolver->sending);
    return is_sent || (resolver->jobs.is_closed && fail(error, ERROR_SYSTEM, "gsymfs is stopping"));
}

/* Whether the store's record says as much as this node's. */
static bool store_knows(const struct image *stored, const struct image *own)
{
    if (!own->has_segments)
        return true;
    if (image_lacks_offsets(own))
        return image_has_segments_of(own, stored);
    return image_has_segments_of(stored, own) && !image_lacks_offsets(stored);
}

/* `*stored` is a new reference, or NULL if the store has nothing that can be used. */
static bool facts_in_store(struct resolver *resolver, struct remote_query query,
                           const struct result *result, json_t **stored, struct error *error)
{
    const char *digits = result_facts(result)->build_id;
    char key[FLEET_KEY_SIZE];
    fleet_key(resolver, digits, CONVERTER_REVISION, FACTS_SUFFIX, key);
    query.request.path = key;
    struct download file = {.descriptor = -1};
    if (!remote_fetch_for_writer(query, &file, error))
        return false;
    *stored = file.descriptor >= 0 ? fleet_read_facts(file.descriptor, digits) : NULL;
    close_descriptor(&file.descriptor);
    return true;
}

/* Adds what the stored facts lack: the result's own, or the digest of the store's file. */
static bool send_facts(struct resolver *resolver, struct remote_query query, struct result *result,
                       json_t *stored, uint64_t digest, struct error *error)
{
    char key[FLEET_KEY_SIZE];
    fleet_key(resolver, result_facts(result)->build_id, CONVERTER_REVISION, FACTS_SUFFIX, key);
    query.request.path = key;
    CLEANUP(id_record_deinit) struct id_record own;
    CLEANUP(image_deinit) struct image theirs = {0};
    id_record_init(&own, resolver, result);
    image_from_json(&theirs, stored);
    const bool is_known = stored && store_knows(&theirs, &own.image);
    if (is_known && checksums_begin_with(stored, digest))
        return true;
    json_auto_t *report = json_loads(result_facts(result)->report, 0, NULL);
    json_auto_t *facts = is_known && image_lacks_offsets(&own.image)
                             ? facts_to_share(stored, &theirs)
                             : facts_to_share(report, &own.image);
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
    struct download file = {.descriptor = -1};
    pthread_mutex_lock(&resolver->sending);
    const bool is_answered = remote_fetch_for_writer(query, &file, error);
    *is_there = file.descriptor >= 0;
    const bool is_read = *is_there && fleet_read_digest(file.descriptor, digest, error);
    close_descriptor(&file.descriptor);
    pthread_mutex_unlock(&resolver->sending);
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

bool fleet_send(struct resolver *resolver, struct result *result, bool replaces,
                struct error *error)
{
    const struct result_facts *facts = result_facts(result);
    const struct wait_hooks hooks = {.context = resolver, .progress = is_running};
    char key[FLEET_KEY_SIZE];
    fleet_key(resolver, facts->build_id, CONVERTER_REVISION, GSYM_SUFFIX, key);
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

bool fleet_takes(const struct result *result, struct error *error)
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
    return true;
}
