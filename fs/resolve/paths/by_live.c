#include "fs/resolve/paths/by_live.h"

#include "convert/base/text.h"
#include "discovery/files/live.h"
#include "fs/resolve/results/conversion.h"

static bool open_image(const struct query *query, const struct location *location,
                       struct binary *image, struct error *error)
{
    const struct view *view = &location->view;
    if (location->kind == LOCATION_VDSO)
        return live_open_vdso(view, location->process, query->subject, image, error);
    return query->goal == GOAL_CONVERT ? live_open_kernel(view, image, error)
                                       : live_check_kernel(view, error);
}

static enum production convert(const struct recipe *recipe, struct answer *answer)
{
    CLEANUP(buffer_deinit) struct buffer trace = {0};
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    const enum production production = convert_in_worker(recipe, "", &trace, &outcome, answer);
    answer_take_log(answer, &outcome);
    return production;
}

bool resolve_live(const struct query *query, const struct location *location, struct answer *answer)
{
    CLEANUP(binary_close) struct binary image = BINARY_NOTHING;
    answer->is_live = true;
    if (!open_image(query, location, &image, &answer->error))
        return fail_in(&answer->error, query->subject);
    if (query->slice.id.size && !build_id_equal(&query->slice.id, &image.slice.id))
        return fail(&answer->error, ERROR_NOT_FOUND, "%s: its ID is not %s", query->subject,
                    build_id_format(&query->slice.id).digits);
    answer->id = image.slice.id;
    answer->quality = QUALITY_SYMBOLS;
    format_array(answer->source, "%s", query->subject);
    if (query->goal != GOAL_CONVERT)
        return true;
    struct recipe recipe = {.query = query,
                            .search = search_for(query, &location->view),
                            .owner = caller_fingerprint(query->caller, query->resolver->seed),
                            .is_live = true};
    recipe.search.image = &image;
    answer->has_waited = true;
    enum production production = PRODUCTION_AGAIN;
    for (uint32_t tries = 0; production == PRODUCTION_AGAIN && tries < MAX_PRODUCTION_TRIES;
         tries++)
        production = convert(&recipe, answer);
    return production == PRODUCTION_DONE;
}
