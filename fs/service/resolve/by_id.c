/* What an ID gives. Only configured sources and uploads have a say in it. */
#include "convert/base/text.h"
#include "fs/service/resolve/fleet.h"
#include "fs/service/resolve/job.h"

enum { MAX_TRIES = 3 };

static bool is_final(const struct result *named)
{
    return named && result_facts(named)->quality == QUALITY_FULL &&
           result_facts(named)->revision >= CONVERTER_REVISION;
}

static bool is_assumed(const struct job *job)
{
    return job->image.is_download && job->image.file.descriptor < 0;
}

static bool find_source(struct job *job, const struct id_query *query, const char *assumed)
{
    struct companion_request request = {.role = ROLE_DEBUG, .id = query->id};
    struct search *search = &job->search;
    binary_close(&job->image);
    search->image[0] = search->debug[0] = 0;
    search->image_slice = (struct slice_summary){0};
    /* The image has all that a server's "executable" would, or will ask for that by itself. */
    search->image_slice.has_symbols = query->image != NULL;
    search->assumed = assumed;
    const bool is_found = search_find(search, &request, &job->image);
    search->assumed = NULL;
    if (is_assumed(job))
        job->image.slice =
            (struct slice_summary){.id = query->id, .has_code = true, .has_dwarf = true};
    const struct slice_summary *slice = &job->image.slice;
    return is_found && slice->has_code &&
           (slice->has_dwarf || (slice->has_some_names && !query->image));
}

/* The remote store comes after local DWARF and before the servers. */
static bool try_remote(struct job *job, const struct id_query *query, struct answer *answer)
{
    struct search *search = &job->search;
    const enum search_reach reach = search->reach;
    const size_t log_size = search->log.size;
    if (!job->service->discovery->remote.is_configured)
        return false;
    search->reach = REACH_LOCAL;
    bool is_local = find_source(job, query, NULL) && job->image.slice.has_dwarf;
    if (!is_local && search->is_unsure && reach == REACH_ALL) {
        scan_refresh(job->service->discovery->scan, &search->hooks);
        search->has_refreshed = true;
        search->is_unsure = false;
        is_local = find_source(job, query, NULL) && job->image.slice.has_dwarf;
    }
    search->reach = reach;
    search->log.size = log_size;
    return !is_local && fleet_fetch(job, &query->id, answer);
}

/* Whether converting the job's image could give anything better than the ID has. */
static bool could_improve(const struct job *job, const struct result *named)
{
    if (!named || job->image.slice.has_dwarf)
        return true;
    const struct result_facts *facts = result_facts(named);
    return facts->quality == QUALITY_SYMBOLS && facts->identity[0] &&
           (job->image.slice.has_symbols || strcmp(facts->identity, job->image.identity) == 0);
}

static void settle_name(struct result *named, struct answer *answer)
{
    const uint32_t quality = result_facts(answer->result)->quality;
    if (named && result_facts(named)->quality > quality)
        answer_take(answer, result_retain(named));
    else if (answer->result != named)
        cache_publish(answer->result, false);
}

static bool fail_for_no_source(const struct job *job, const struct id_query *query,
                               struct answer *answer)
{
    error_set(&answer->error, ERROR_NOT_FOUND,
              job->image.file.descriptor >= 0
                  ? "the file with ID %s has no DWARF for code and no function names"
              : job->search.failure.kind != ERROR_NONE ? "ID %s could not be had"
                                                       : "no source has ID %s",
              build_id_format(&query->id).digits);
    search_blame(&job->search, &answer->error);
    return false;
}

static bool make_from_sources(struct job *job, const struct id_query *query, struct result *named,
                              struct answer *answer)
{
    const char *assumed = named ? result_facts(named)->identity : NULL;
    const size_t log_size = job->search.log.size;
    for (uint32_t tries = 1;; tries++, assumed = NULL, job->search.log.size = log_size) {
        if (!find_source(job, query, assumed) || !could_improve(job, named))
            return fail_for_no_source(job, query, answer);
        const bool is_sound = job_produce(job, answer);
        const bool needs_file = is_sound && !answer->result && is_assumed(job);
        if (tries < MAX_TRIES && (job->has_changed || needs_file))
            continue;
        if (answer->result) {
            settle_name(named, answer);
        } else {
            answer->quality = job->image.slice.has_dwarf ? QUALITY_FULL : QUALITY_SYMBOLS;
            format_array(answer->source, "%s", job->image.file.path);
        }
        if (job->image.is_download && is_final(answer->result))
            search_release(&job->search, &job->image);
        return is_sound;
    }
}

static bool improve(struct job *job, const struct id_query *query, struct result *named,
                    struct answer *answer)
{
    struct search *search = &job->search;
    search->is_confined = job->service->settings->sources.is_shared;
    search->has_fallback = named || (query->image && query->image->slice.has_some_names);
    /* What is cached exists, whatever the servers say. */
    if (named && job->goal == GOAL_EXISTS)
        search->reach = REACH_KNOWN;
    const bool is_found =
        try_remote(job, query, answer) || make_from_sources(job, query, named, answer);
    answer->is_provisional = search->is_unsure && !is_final(answer->result);
    if (!is_found && named)
        answer_take(answer, result_retain(named));
    return is_found || named || answer->is_provisional;
}

bool resolve_id(struct job *job, const struct id_query *query, struct answer *answer)
{
    struct service *service = job->service;
    CLEANUP(result_release)
    struct result *named =
        cache_find_id(service->cache, build_id_format(&query->id).digits, service->options);
    answer->id = query->id;
    if (!is_final(named))
        return improve(job, query, named, answer);
    answer_take(answer, result_retain(named));
    return true;
}

static bool publish_upload(struct job *job, bool pin, struct answer *answer)
{
    const struct result_facts *facts = result_facts(answer->result);
    CLEANUP(result_release)
    struct result *named = cache_find_id(job->service->cache, facts->build_id, facts->options);
    if (named && result_facts(named)->quality > facts->quality)
        answer_take(answer, result_retain(named));
    cache_publish(answer->result, pin);
    return cache_await(answer->result, &answer->error) || fail_in(&answer->error, job->subject);
}

bool service_add(struct service *service, const char *path, const struct slice_selector *slice,
                 bool pin, struct answer *answer)
{
    CLEANUP(job_deinit) struct job job;
    answer_init(answer);
    job_init(&job, service, path, GOAL_CONVERT, service->own.uid, &service->system);
    job.is_upload = true;
    if (!binary_open(&service->system, path, slice, &job.image, &answer->error))
        return fail_in(&answer->error, path);
    if (job.image.slice.id.size * 2 < BUILD_ID_MIN_DIGITS)
        return fail(&answer->error, ERROR_NOT_FOUND,
                    "%s: it has no build ID or UUID to be published under", path);
    return job_produce(&job, answer) && publish_upload(&job, pin, answer);
}
