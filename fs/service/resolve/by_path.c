/* What a path gives. Every file is opened with the caller's rights, on cache hits too. */
#include "convert/base/text.h"
#include "fs/service/resolve/job.h"
#include "fs/service/resolve/name.h"
#include "fs/service/resolve/place.h"

#include <xxhash.h>

enum { MAX_TRIES = 3 };

/* The path itself, else the path without its last part, taken as the name of a slice. */
static bool find_image(const struct place *place, struct found *found, struct slice_selector *slice,
                       struct error *error)
{
    if (place->kind == PLACE_PROGRAM)
        return place_find_program(place, found, error);
    if (place->kind != PLACE_IN_TREE)
        return fail(error, ERROR_NOT_FOUND, "a folder, not a file");
    if (view_find(&place->view, place->path, found, error))
        return true;
    char path[PATH_MAX];
    const size_t size =
        error->kind == ERROR_NOT_FOUND ? name_split_arch(place->path, slice->arch) : 0;
    return size && format_array(path, "%.*s", (int)size, place->path) &&
           view_find(&place->view, path, found, error);
}

static bool open_image(struct job *job, const struct place *place, struct answer *answer)
{
    struct slice_selector slice = {0};
    struct binary *image = &job->image;
    if (!find_image(place, &image->file, &slice, &answer->error))
        return false;
    if (image->file.is_link)
        format_array(answer->link, "%s%s%s%s", place->process >= 0 ? place->prefix : "",
                     image->file.path, slice.arch[0] ? "." : "", slice.arch);
    if (!binary_select(&place->view, &slice, image, &answer->error))
        return false;
    answer->stamp = XXH3_64bits(image->identity, strlen(image->identity));
    answer->id = image->slice.id;
    return image->slice.has_code || fail(&answer->error, ERROR_NOT_FOUND, "it has no code");
}

static bool find_debug_file(struct job *job, enum search_reach reach, struct binary *debug)
{
    const struct companion_request request = debug_request_for(&job->image);
    const enum search_reach usual = job->search.reach;
    job->search.reach = MIN(reach, usual);
    const bool is_found = search_find(&job->search, &request, debug);
    job->search.reach = usual;
    return is_found;
}

/* Whether the image would add nothing to what its ID gives, and the caller could make the same. */
static bool could_share(struct job *job)
{
    const struct service_settings *settings = job->service->settings;
    const struct slice_summary *slice = &job->image.slice;
    if (slice->has_dwarf || slice->id.size * 2 < BUILD_ID_MIN_DIGITS || settings->output.no_dwarf ||
        settings->sources.no_discovery)
        return false;
    CLEANUP(binary_close) struct binary debug;
    const bool is_found = find_debug_file(job, REACH_LOCAL, &debug);
    job->search.is_unsure = false;
    job->search.failure.kind = ERROR_NONE;
    job->search.log.size = 0;
    return !job->search.was_denied &&
           (!is_found || (debug.is_filed_by_id && (debug.slice.has_symbols || debug.is_packed)));
}

/* A result with parts missing may be whole with the files beside the image. */
static bool suits(const struct result *result, const struct job *job)
{
    const struct result_facts *facts = result_facts(result);
    json_auto_t *report = json_loads(facts->report, 0, NULL);
    const char *arch = json_text_at(report, "arch");
    return facts->quality == QUALITY_FULL && (!arch[0] || strcmp(arch, job->image.slice.arch) == 0);
}

/* True if the ID's answer stands for the path. Otherwise the job learns what the servers said. */
static bool share_with_id(struct job *job, struct answer *answer)
{
    const struct id_query query = {job->image.slice.id, &job->image};
    const struct build_id_text digits = build_id_format(&query.id);
    const bool exists = job->image.slice.has_some_names;
    CLEANUP(job_deinit) struct job shared;
    job_init(&shared, job->service, digits.digits,
             job->goal == GOAL_EXISTS && exists ? GOAL_PEEK : job->goal, job->uid,
             &job->service->system);
    const bool is_found = resolve_id(&shared, &query, answer);
    if (is_found &&
        (answer->result ? suits(answer->result, job)
                        : answer->quality == QUALITY_FULL &&
                              strcmp(shared.image.slice.arch, job->image.slice.arch) == 0))
        return true;
    job->search.is_unsure = shared.search.is_unsure;
    job->search.has_refreshed = shared.search.has_refreshed;
    if (shared.search.failure.kind != ERROR_NONE) {
        job->search.reach = MIN(job->search.reach, REACH_KNOWN);
        job->search.failure = shared.search.failure;
        job->search.failed_requests = shared.search.failed_requests;
        if (shared.search.failed_requests)
            search_note(&job->search, "servers", shared.search.failure.message);
    }
    result_release(&answer->result);
    answer->is_logged = answer->is_provisional = false;
    return false;
}

/* A name such as "libfoo.so.xz" is believed. Anything else must be unpacked to be known. */
static bool foresee_packed(struct job *job, struct answer *answer)
{
    const struct binary *image = &job->image;
    const bool is_believed =
        is_packed_name(image->file.path) && !ends_with_any_case(image->file.path, ".zip");
    CLEANUP(slice_list_deinit) slice_list slices = {0};
    struct slice_selector selector = {0};
    memcpy(selector.arch, image->slice.arch, sizeof selector.arch);
    answer->quality = 0;
    answer->is_provisional = !is_believed && job->goal == GOAL_PEEK;
    return is_believed || answer->is_provisional ||
           (list_packed(job->service, job->uid, &image->file, &slices, &answer->error) &&
            slice_select(&slices, &selector, &answer->error));
}

/* Says from headers alone whether a conversion would find anything, and what. */
static bool foresee(struct job *job, struct answer *answer)
{
    const struct convert_options *options = &job->service->settings->output;
    const struct slice_summary *slice = &job->image.slice;
    if (job->image.is_packed)
        return foresee_packed(job, answer);
    const bool has_names = slice->has_some_names && (!options->no_symbols || slice->is_macho);
    CLEANUP(binary_close) struct binary debug = BINARY_NOTHING;
    const bool has_debug_file =
        !slice->has_dwarf && find_debug_file(job, has_names ? REACH_KNOWN : REACH_ALL, &debug);
    const bool has_dwarf =
        !options->no_dwarf && (slice->has_dwarf || (has_debug_file && debug.slice.has_dwarf));
    answer->quality = has_dwarf ? QUALITY_FULL : QUALITY_SYMBOLS;
    if (has_dwarf || has_names || (has_debug_file && !options->no_symbols))
        return true;
    answer->quality = 0;
    answer->is_provisional = job->search.is_unsure && job->goal == GOAL_PEEK;
    error_set(&answer->error, ERROR_NOT_FOUND,
              "%s: no DWARF was found for it, and it has no function symbols", job->subject);
    search_blame(&job->search, &answer->error);
    return answer->is_provisional;
}

static bool resolve_image(struct job *job, struct answer *answer)
{
    search_set_image(&job->search, &job->image);
    if (could_share(job) && share_with_id(job, answer))
        return true;
    if (!job_produce(job, answer)) {
        answer->is_provisional = job->search.is_unsure && job->goal == GOAL_PEEK;
        return answer->is_provisional;
    }
    answer->is_provisional = answer->result && job->search.is_unsure;
    const bool exists = answer->result || foresee(job, answer);
    format_array(answer->source, "%s", job->search.debug);
    return exists;
}

bool resolve_path(struct service *service, struct caller *caller, const char *subject,
                  enum goal goal, struct answer *answer)
{
    CLEANUP(place_close) struct place place;
    if (!place_open(&place, service, caller, subject, &answer->error))
        return fail_in(&answer->error, subject);
    for (uint32_t tries = 1;; tries++) {
        CLEANUP(job_deinit) struct job job;
        job_init(&job, service, subject, goal, caller->credentials.uid, &place.view);
        job.owner = caller_fingerprint(caller, service->seed);
        if (!open_image(&job, &place, answer))
            return fail_in(&answer->error, subject);
        const bool is_found = resolve_image(&job, answer);
        if (!job.has_changed || tries == MAX_TRIES) {
            answer->log = job.search.log;
            job.search.log = (struct buffer){0};
            return is_found;
        }
    }
}
