#include "fs/resolve/paths/by_path.h"

#include "convert/base/text.h"
#include "convert/report/image_json.h"
#include "fs/resolve/common/name.h"
#include "fs/resolve/paths/by_live.h"
#include "fs/resolve/paths/location.h"
#include "fs/resolve/paths/sharing.h"
#include "fs/resolve/results/loans.h"
#include "fs/resolve/results/packed.h"
#include "fs/resolve/results/produce.h"
#include "fs/resolve/results/record.h"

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

static bool open_image(const struct location *location, struct slice_selector slice,
                       struct binary *image, struct answer *answer)
{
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

/* A mapping of an APK means the library that is stored there. Only a worker can tell which. */
static enum production choose_member(const struct query *query, const struct location *location,
                                     struct binary *image, struct answer *answer)
{
    uint64_t offset = 0;
    if (!image->is_packed || !location_mapped_offset(location, &offset))
        return PRODUCTION_DONE;
    answer->is_provisional = query->goal == GOAL_PEEK;
    if (answer->is_provisional)
        return PRODUCTION_NOT_YET;
    CLEANUP(slice_list_deinit) slice_list slices = {0};
    member_place_list places = {0};
    struct slice_selector member;
    struct error *error = &answer->error;
    const bool is_chosen =
        packed_list(query->resolver, query->job, &image->file, &slices, &places, error) &&
        member_select(&slices, &places, offset, &member, error) &&
        binary_select(&location->view, &member, image, error);
    vector_deinit(&places);
    answer->id = image->slice.id;
    return is_chosen ? PRODUCTION_DONE : PRODUCTION_FAILED;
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
    return packed_list(query->resolver, query->job, &image->file, &slices, NULL, &answer->error) &&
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

static enum production produce_alone(struct recipe recipe, struct search_outcome *outcome,
                                     struct answer *answer)
{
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

/* A file's exports are the least that a result can have. */
static bool is_outdone_by(const struct result *lesser, const struct recipe *recipe,
                          const struct search_outcome *outcome, const struct answer *answer)
{
    const bool has_only_exports = answer->quality == QUALITY_SYMBOLS &&
                                  !recipe->search.image->slice.has_symbols &&
                                  !outcome->debug_file[0];
    return !answer->result || has_only_exports || result_facts(lesser)->quality > answer->quality;
}

static enum production improve_by_base(const struct recipe *recipe, struct result *base,
                                       enum production production, struct answer *answer)
{
    CLEANUP(answer_deinit) struct answer other;
    answer_init(&other);
    const enum production improved = produce_from_base(*recipe, base, &other);
    if (improved == PRODUCTION_FAILED)
        return production;
    answer_take(answer, other.result ? result_retain(other.result) : NULL);
    answer->has_waited |= other.has_waited;
    return improved;
}

/* A path's candidates, in order. */
static enum production try_candidates(struct recipe recipe, struct search_outcome *outcome,
                                      struct answer *answer)
{
    struct query query = *recipe.query;
    recipe.query = &query;

    /* 1. For a guest, what a mount makes of the same file. */
    CLEANUP(result_release) struct result *loan = borrow_path(&query, recipe.search.image);
    if (is_complete(loan) && prefer_loan(&query, loan, answer))
        return PRODUCTION_DONE;
    query.skips_mount = loan != NULL;

    /* 2. The full result of its ID, if that belongs to it. */
    CLEANUP(result_release) struct result *lesser = NULL;
    if (ask_id_of_image(&recipe, outcome, answer, &lesser)) {
        CLEANUP(result_release) struct result *base = answer->result;
        answer->result = NULL;
        const enum production production =
            base ? produce_from_base(recipe, base, answer) : PRODUCTION_NOT_YET;
        if (production != PRODUCTION_FAILED)
            return production;
        recipe.has_refused_base = answer->error.kind == ERROR_AMBIGUOUS;
        search_note(&recipe.search, outcome, "the result of its ID", answer->error.message);
        answer->is_logged = answer->is_provisional = false;
    }

    /* 3. A conversion of the image, with any debug file that belongs to it. */
    enum production production = produce_alone(recipe, outcome, answer);
    if (production == PRODUCTION_AGAIN || production == PRODUCTION_NOT_YET)
        return production;

    /* 4. The lesser results that 2 and 1 gave. */
    if (lesser && is_outdone_by(lesser, &recipe, outcome, answer))
        production = improve_by_base(&recipe, lesser, production, answer);
    return prefer_loan(&query, loan, answer) ? PRODUCTION_DONE : production;
}

/* The mount's server may be able to open a mapping that its caller cannot. */
static bool borrow_unopened(const struct query *query, struct answer *answer)
{
    if (query->wants_tables || !path_is_within(query->subject, PROC_FOLDER))
        return false;
    CLEANUP(result_release) struct result *loan = borrow_path(query, NULL);
    return prefer_loan(query, loan, answer);
}

static enum production resolve_once(const struct query *query, const struct location *location,
                                    bool is_last, struct answer *answer)
{
    CLEANUP(binary_close) struct binary image = BINARY_NOTHING;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    rights_begin_series();
    const bool is_open = open_image(location, query->slice, &image, answer);
    rights_end_series();
    if (!is_open) {
        error_prefix(&answer->error, query->subject);
        return borrow_unopened(query, answer) ? PRODUCTION_DONE : PRODUCTION_FAILED;
    }
    const enum production choice = choose_member(query, location, &image, answer);
    if (choice != PRODUCTION_DONE)
        return choice;
    struct recipe recipe = {.query = query,
                            .search = search_for(query, &location->view),
                            .owner = caller_fingerprint(query->caller, query->resolver->seed),
                            .may_be_unlinked = is_last};
    recipe.search.image = &image;
    const enum production production = query->wants_tables || query->stubs_suffice
                                           ? produce(&recipe, &outcome, answer)
                                           : try_candidates(recipe, &outcome, answer);
    answer_take_log(answer, &outcome);
    answer->file = image.file.status;
    /* An older release recorded no segments. */
    if (production == PRODUCTION_DONE && query->wants_image &&
        result_facts(answer->result)->revision < CONVERTER_REVISION)
        record_of_binary(&answer->image, &image);
    return production;
}

static bool resolve_file(const struct query *query, const struct location *location,
                         struct answer *answer)
{
    enum production production = PRODUCTION_AGAIN;
    for (uint32_t tries = 1; production == PRODUCTION_AGAIN && tries <= MAX_PRODUCTION_TRIES;
         tries++)
        production = resolve_once(query, location, tries == MAX_PRODUCTION_TRIES, answer);
    return production == PRODUCTION_DONE || production == PRODUCTION_NOT_YET;
}

bool resolve_path(const struct query *query, struct answer *answer)
{
    CLEANUP(location_close) struct location location;
    if (!location_open(&location, query->resolver, query->caller, query->subject, &answer->error))
        return fail_in(&answer->error, query->subject);
    const bool is_found =
        (location_is_live(&location) ? resolve_live : resolve_file)(query, &location, answer);
    if (is_found && answer->result && query->wants_image && !answer->image.has_segments)
        image_from_text(&answer->image, result_facts(answer->result)->report);
    return is_found;
}
