#include "fs/resolve/paths/by_path.h"

#include "convert/base/text.h"
#include "fs/resolve/common/name.h"
#include "fs/resolve/ids/by_id.h"
#include "fs/resolve/ids/stubs.h"
#include "fs/resolve/paths/by_live.h"
#include "fs/resolve/paths/location.h"
#include "fs/resolve/results/facts.h"
#include "fs/resolve/results/offsets.h"
#include "fs/resolve/results/packed.h"
#include "fs/resolve/results/produce.h"

#include <xxhash.h>

/* The path itself, else the path without its last part, taken as the name of a slice. */
static bool find_image(const struct location *location, struct found *found,
                       struct slice_selector *slice, struct error *error)
{
    if (location->kind == LOCATION_PROGRAM)
        return location_find_program(location, found, error);
    if (location->kind != LOCATION_IN_TREE)
        return fail(error, ERROR_NOT_FOUND, "a folder, not a file");
    if (view_find(&location->view, location->path, found, error))
        return true;
    if (error->kind != ERROR_NOT_FOUND)
        return false;
    char path[PATH_MAX];
    const size_t size = name_split_arch(location->path, slice->arch);
    return size && format_array(path, "%.*s", (int)size, location->path) &&
           view_find(&location->view, path, found, error);
}

static bool open_image(const struct location *location, struct binary *image, struct answer *answer)
{
    struct slice_selector slice = {0};
    if (!find_image(location, &image->file, &slice, &answer->error))
        return false;
    if (image->file.is_link)
        format_array(answer->link, "%s%s%s%s", location->prefix, image->file.path,
                     slice.arch[0] ? "." : "", slice.arch);
    if (!binary_select(&location->view, &slice, image, &answer->error))
        return false;
    answer->input = XXH3_64bits(image->identity, strlen(image->identity));
    answer->id = image->slice.id;
    return image->slice.has_code || fail(&answer->error, ERROR_NOT_FOUND, "it has no code");
}

/* Whether the image would add nothing to what its ID gives, and the caller could make the same. */
static bool could_share(const struct recipe *recipe)
{
    const struct service_settings *settings = recipe->query->resolver->settings;
    const struct binary *image = recipe->search.image;
    if (image->slice.has_dwarf || image->slice.id.size * 2 < BUILD_ID_MIN_DIGITS)
        return false;
    if (settings->output.no_dwarf || settings->sources.no_discovery)
        return false;
    struct search_query local = recipe->search;
    local.uses_servers = local.may_wait = local.wants_log = false;
    const struct companion_request request = debug_request_for(image);
    CLEANUP(binary_close) struct binary debug;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    rights_begin_series();
    const bool is_found = search_find(&local, &request, &debug, &outcome);
    rights_end_series();
    if (outcome.was_denied)
        return false;
    if (is_found && adds_stubs(recipe->query, image) &&
        !is_trusted_for_id(recipe->query, &image->file))
        return false;
    return !is_found || (debug.is_filed_by_id && (debug.slice.has_symbols || debug.is_packed));
}

/* A result with parts missing may be whole with the files beside the image. */
static bool stands_for_image(const struct answer *answer, const struct binary *image)
{
    if (answer->quality != QUALITY_FULL)
        return false;
    if (!answer->result)
        return true;
    json_auto_t *report = json_loads(result_facts(answer->result)->report, 0, NULL);
    const char *arch = json_text_at(report, "arch");
    return !arch[0] || strcmp(arch, image->slice.arch) == 0;
}

/* True if the ID's answer stands for the path. Otherwise `outcome` learns what the servers said. */
static bool share_with_id(const struct recipe *recipe, struct search_outcome *outcome,
                          struct answer *answer)
{
    const struct binary *image = recipe->search.image;
    const struct build_id_text digits = build_id_format(&image->slice.id);
    const uint64_t input = answer->input;
    struct query query = *recipe->query;
    query.subject = digits.digits;
    query.wants_log = false;
    query.offset_effort = OFFSETS_AT_HAND;
    if (query.goal == GOAL_EXISTS && image->slice.has_some_names)
        query.goal = GOAL_PEEK;
    CLEANUP(search_outcome_deinit) struct search_outcome of_id;
    search_outcome_init(&of_id);
    const bool is_found = resolve_id(&query, &image->slice.id, image, &of_id, answer);
    answer->input = input;
    if (is_found && stands_for_image(answer, image))
        return true;
    outcome->is_unsure = of_id.is_unsure;
    outcome->has_waited_for_scan = of_id.has_waited_for_scan;
    outcome->failed_requests = of_id.failed_requests;
    search_record_failure(outcome, &of_id.failure);
    if (of_id.failed_requests)
        search_note(&recipe->search, outcome, "servers", of_id.failure.message);
    result_release(&answer->result);
    answer->is_logged = answer->is_provisional = false;
    return false;
}

/* A name such as "libfoo.so.xz" is believed. Anything else must be unpacked to be known. */
static bool predict_for_packed(const struct recipe *recipe, struct answer *answer)
{
    const struct query *query = recipe->query;
    const struct binary *image = recipe->search.image;
    answer->quality = 0;
    if (is_packed_name(image->file.path) && !ends_with_any_case(image->file.path, ".zip"))
        return true;
    answer->is_provisional = query->goal == GOAL_PEEK;
    if (answer->is_provisional)
        return true;
    CLEANUP(slice_list_deinit) slice_list slices = {0};
    struct slice_selector selector = {0};
    memcpy(selector.arch, image->slice.arch, sizeof selector.arch);
    return packed_list(query->resolver, query->job, &image->file, &slices, &answer->error) &&
           slice_select(&slices, &selector, &answer->error);
}

/* Says from headers alone whether a conversion would find anything, and of what quality. */
static bool predict(const struct recipe *recipe, struct search_outcome *outcome,
                    struct answer *answer)
{
    const struct query *query = recipe->query;
    const struct convert_options *options = &query->resolver->settings->output;
    const struct binary *image = recipe->search.image;
    if (image->is_packed)
        return predict_for_packed(recipe, answer);
    const bool has_names =
        image->slice.has_some_names && (!options->no_symbols || image->slice.is_macho);
    CLEANUP(binary_close) struct binary debug = BINARY_NOTHING;
    bool has_debug_file = false;
    if (!image->slice.has_dwarf) {
        const struct companion_request request = debug_request_for(image);
        struct search_query search = recipe->search;
        search.may_wait &= !has_names;
        has_debug_file = search_find(&search, &request, &debug, outcome);
    }
    const bool has_dwarf = image->slice.has_dwarf || (has_debug_file && debug.slice.has_dwarf);
    const bool has_lines = has_dwarf || image->slice.has_go_table;
    answer->quality = has_lines && !options->no_dwarf ? QUALITY_FULL : QUALITY_SYMBOLS;
    if (answer->quality == QUALITY_FULL || has_names || (has_debug_file && !options->no_symbols))
        return true;
    answer->quality = 0;
    answer->is_provisional = outcome->is_unsure && query->goal == GOAL_PEEK;
    error_set(&answer->error, ERROR_NOT_FOUND,
              "%s: no DWARF was found for it, and it has no function symbols", query->subject);
    search_blame(outcome, &answer->error);
    return answer->is_provisional;
}

static enum production resolve_image(struct recipe recipe, struct search_outcome *outcome,
                                     struct answer *answer)
{
    if (could_share(&recipe) && share_with_id(&recipe, outcome, answer))
        return PRODUCTION_DONE;
    /* Servers that have just failed the ID are not waited for a second time. */
    if (outcome->failure.kind != ERROR_NONE)
        recipe.search.may_wait = false;
    const enum production production = produce(&recipe, outcome, answer);
    if (production == PRODUCTION_FAILED || production == PRODUCTION_AGAIN) {
        answer->is_provisional = outcome->is_unsure && recipe.query->goal == GOAL_PEEK;
        return answer->is_provisional ? PRODUCTION_NOT_YET : production;
    }
    answer->is_provisional = answer->result && outcome->is_unsure;
    const bool exists = answer->result || predict(&recipe, outcome, answer);
    format_array(answer->source, "%s", search_dwarf_path(&recipe.search, outcome));
    return exists ? production : PRODUCTION_FAILED;
}

bool resolve_path(const struct query *query, struct answer *answer)
{
    const struct resolver *resolver = query->resolver;
    CLEANUP(location_close) struct location location;
    if (!location_open(&location, resolver, query->caller, query->subject, &answer->error))
        return fail_in(&answer->error, query->subject);
    if (location_is_live(&location))
        return resolve_live(query, &location, answer);
    enum production production = PRODUCTION_AGAIN;
    for (uint32_t tries = 1; production == PRODUCTION_AGAIN && tries <= MAX_PRODUCTION_TRIES;
         tries++) {
        CLEANUP(binary_close) struct binary image = BINARY_NOTHING;
        CLEANUP(search_outcome_deinit) struct search_outcome outcome;
        search_outcome_init(&outcome);
        rights_begin_series();
        const bool is_open = open_image(&location, &image, answer);
        rights_end_series();
        if (!is_open)
            return fail_in(&answer->error, query->subject);
        struct recipe recipe = {.query = query,
                                .search = search_for(query, &location.view),
                                .owner = caller_fingerprint(query->caller, resolver->seed),
                                .may_be_unlinked = tries == MAX_PRODUCTION_TRIES};
        recipe.search.image = &image;
        production = resolve_image(recipe, &outcome, answer);
        answer_take_log(answer, &outcome);
        if (production == PRODUCTION_DONE && query->wants_report)
            answer->image = facts_of_path(&image);
    }
    return production == PRODUCTION_DONE || production == PRODUCTION_NOT_YET;
}
