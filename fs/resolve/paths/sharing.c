#include "fs/resolve/paths/sharing.h"

#include "convert/base/text.h"
#include "fs/resolve/ids/by_id.h"
#include "fs/resolve/paths/trust.h"
#include "fs/resolve/results/produce.h"

/* Whether the image would add only its stubs to what its ID gives, and the caller could make the
 * same. */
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
    return !is_found || (debug.is_filed_by_id && (debug.slice.has_symbols || debug.is_packed));
}

bool ask_id_of_image(const struct recipe *recipe, struct search_outcome *outcome,
                     struct answer *answer, struct result **lesser)
{
    if (!could_share(recipe))
        return false;
    const struct binary *image = recipe->search.image;
    const struct build_id_text digits = build_id_format(&image->slice.id);
    const uint64_t input = answer->input;
    struct query query = *recipe->query;
    query.subject = digits.digits;
    query.wants_log = false;
    if (query.goal == GOAL_EXISTS && image->slice.has_some_names)
        query.goal = GOAL_PEEK;
    CLEANUP(search_outcome_deinit) struct search_outcome of_id;
    search_outcome_init(&of_id);
    const bool is_found = resolve_id(&query, &image->slice.id, image, &of_id, answer);
    answer->input = input;
    /* A result with parts missing may be whole with the files beside the image. */
    if (is_found && answer->quality == QUALITY_FULL)
        return true;
    outcome->is_unsure = of_id.is_unsure;
    outcome->has_waited_for_scan = of_id.has_waited_for_scan;
    outcome->failed_requests = of_id.failed_requests;
    search_record_failure(outcome, &of_id.failure);
    if (of_id.failed_requests)
        search_note(&recipe->search, outcome, "servers", of_id.failure.message);
    if (answer->result && (is_upload(result_facts(answer->result)) || is_loan(answer->result)))
        *lesser = result_retain(answer->result);
    result_release(&answer->result);
    answer->is_logged = answer->is_provisional = false;
    return false;
}

enum production produce_from_base(struct recipe recipe, struct result *base, struct answer *answer)
{
    const struct query *query = recipe.query;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    recipe.base = base;
    const enum production production = produce(&recipe, &outcome, answer);
    format_array(answer->source, "%s", result_facts(base)->source);
    if (production != PRODUCTION_DONE)
        return production;
    /* The image's result is found only through its base, so a use of one is a use of both. */
    cache_touch(base);
    if (starts_with(result_facts(base)->identity, REMOTE_IDENTITY))
        followed_note_use(&query->resolver->followed, &recipe.search.image->slice.id);
    teach_id_offsets(query, recipe.search.image, base, answer->result);
    return production;
}
