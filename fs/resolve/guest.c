#include "fs/resolve/guest.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/report/image_json.h"
#include "fs/resolve/common/discretion.h"
#include "fs/resolve/ids/binaries.h"
#include "fs/resolve/resolve.h"
#include "fs/resolve/results/packed.h"
#include "fs/resolve/results/record.h"
#include "fs/resolve/results/survey.h"
#include "fs/resolve/setup.h"

#include <unistd.h>

/* In seconds. */
#define ENDING_TIME 2.0

static bool start(struct guest *guest, struct error *error)
{
    struct service_settings *settings = guest->settings;
    struct error ignored;
    guest->is_busy = !guest->host;
    if (guest->resolver || guest->host)
        return true;
    guest->is_cache_named = settings->cache || getenv("GSYMFS_CACHE");
    settings->is_guest = settings->sources.marks_downloads = true;
    settings->no_cache = settings->no_cache || !choose_cache(settings, &ignored);
    arc4random_buf(&settings->seed, sizeof settings->seed);
    format_array(guest->owner, "a gsymfs command (process %d)", getpid());
    struct resolver *resolver = resolver_create(settings, error);
    if (!resolver ||
        !resolver_open_cache_as_guest(resolver, guest->owner, guest->is_cache_named, error)) {
        resolver_destroy(resolver);
        return false;
    }
    caller_init(&guest->caller, &resolver->surroundings, geteuid(), getegid(), 0);
    guest->resolver = resolver;
    return true;
}

void guest_rest(struct guest *guest)
{
    struct resolver *resolver = guest->resolver;
    if (!resolver || !guest->is_busy)
        return;
    guest->is_busy = false;
    downloads_drop_all(resolver->discovery->downloads);
    http_expire(resolver->discovery->http);
    cache_rest(resolver->cache, false, result_has_source, resolver);
}

/* A thread that hangs on a disk still uses the resolver, which is then left as it is. */
void guest_close(struct guest *guest)
{
    struct resolver *resolver = guest->resolver;
    if (!resolver)
        return;
    guest->resolver = NULL;
    cache_rest(resolver->cache, true, result_has_source, resolver);
    if (resolver_stop(resolver, clock_seconds() + ENDING_TIME))
        resolver_destroy(resolver);
}

static void begin(struct guest *guest, struct query *query, struct job *job)
{
    const struct host *host = guest->host;
    query->resolver = host ? host->resolver : guest->resolver;
    query->caller = host ? host->caller : &guest->caller;
    query->goal = GOAL_CONVERT;
    query->job = job;
    *job = (struct job){.uid = query->caller->credentials.uid, .subject = query->subject};
    if (host)
        job->interest = host->interest;
    job_begin(&query->resolver->jobs, job);
}

static bool fetch_bytes(const struct query *query, struct answer *answer, struct buffer *bytes,
                        bool *is_resolved)
{
    *is_resolved = resolve(query, answer);
    if (!*is_resolved)
        return false;
    cache_touch(answer->result);
    return is_loan(answer->result) || load_result(answer->result, bytes, &answer->error);
}

static void tell_host(const struct guest *guest, const struct error *error)
{
    if (guest->host)
        guest->host->hear(guest->host->interest.context, error);
}

static bool borrow_from_host(const struct host *host, const struct build_id *id,
                             struct answer *answer)
{
    if (!host->lend(host->interest.context, id, answer))
        return false;
    image_from_text(&answer->image, result_facts(answer->result)->report);
    return true;
}

bool guest_resolve(struct guest *guest, struct query query, struct answer *answer,
                   struct buffer *bytes)
{
    struct job job;
    answer_init(answer);
    if (guest->host && is_path_subject(query.subject))
        return fail(&answer->error, ERROR_DENIED, "a server opens no file by its path");
    if (guest->host && !query.wants_tables)
        return borrow_from_host(guest->host, &query.slice.id, answer);
    if (!start(guest, &answer->error))
        return false;
    query.wants_image = true;
    query.offset_effort = OFFSETS_NOT_SOUGHT;
    begin(guest, &query, &job);
    bool is_resolved = false;
    bool is_done = fetch_bytes(&query, answer, bytes, &is_resolved);
    /* The cache's owner has just evicted the result, or it is damaged. It is not found again. */
    if (is_resolved && !is_done) {
        answer_deinit(answer);
        is_done = fetch_bytes(&query, answer, bytes, &is_resolved);
    }
    job_end(&job);
    if (!is_done)
        tell_host(guest, &answer->error);
    return is_done;
}

bool guest_list_packed(struct guest *guest, const struct found *file, slice_list *slices,
                       member_place_list *places, struct error *error)
{
    return start(guest, error) && packed_list(guest->resolver, NULL, file, slices, places, error);
}

void guest_seek_offsets(struct guest *guest, const struct build_id *id, struct image *record,
                        struct span gsym)
{
    const struct build_id_text digits = build_id_format(id);
    struct query query = {.subject = digits.digits, .offset_effort = OFFSETS_ANYWHERE};
    struct job job;
    struct error ignored;
    if (guest->host)
        guest->host->describe(guest->host->interest.context, id, record);
    if (guest->host || !start(guest, &ignored))
        return;
    begin(guest, &query, &job);
    record_recall(guest->resolver, digits.digits, record, gsym);
    seek_offsets(&query, id, CONVERTER_REVISION, record, gsym, &ignored);
    job_end(&job);
}

bool guest_read_stacks(struct guest *guest, const struct dump_request *request,
                       struct stacks *stacks, struct error *error)
{
    struct query query = {.subject = request->name};
    struct job job;
    *stacks = (struct stacks){0};
    if (!start(guest, error))
        return false;
    begin(guest, &query, &job);
    struct error trouble = {.kind = ERROR_NONE};
    const bool is_done = read_stacks(&query, request, stacks, &trouble, error);
    tell_host(guest, &trouble);
    job_end(&job);
    if (!is_done && guest->host)
        hide_folders(error->message);
    return is_done;
}
