#include "fs/resolve/ids/upload.h"

#include "fs/resolve/ids/by_id.h"
#include "fs/resolve/ids/rivals.h"
#include "fs/resolve/results/produce.h"
#include "fs/resolve/results/record.h"

static bool is_of_same_build(const struct query *query, const struct binary *image,
                             struct error *error)
{
    const struct resolver *resolver = query->resolver;
    const struct build_id_text id = build_id_format(&image->slice.id);
    CLEANUP(result_release)
    struct result *held = cache_find_id(resolver->cache, id.digits, resolver->options);
    if (!held || check_rival(query, held, image, error))
        return true;
    error_reword(error, "%s: not added, as %s. To replace the first, run `gsymfs cache remove %s`",
                 query->subject, error->message, id.digits);
    return false;
}

static enum production produce_upload(const struct query *query, struct answer *answer)
{
    const struct view *view = &query->resolver->system;
    CLEANUP(binary_close) struct binary image;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    const char *path = query->binary ?: query->subject;
    if (!binary_open(view, path, &query->slice, &image, &answer->error)) {
        error_prefix(&answer->error, path);
        return PRODUCTION_FAILED;
    }
    if (image.slice.id.size * 2 < BUILD_ID_MIN_DIGITS) {
        error_set(&answer->error, ERROR_NOT_FOUND,
                  "%s: it has no build ID or UUID to be published under", path);
        return PRODUCTION_FAILED;
    }
    if (!is_of_same_build(query, &image, &answer->error))
        return PRODUCTION_FAILED;
    struct recipe recipe = {.query = query, .search = search_for(query, view), .is_upload = true};
    char *const given[ROLE_COUNT] = {[ROLE_DEBUG] = query->binary ? (char *)query->subject : NULL};
    recipe.search.image = &image;
    recipe.search.given = given;
    return produce(&recipe, &outcome, answer);
}

/* Whichever result loses the ID leaves it its offsets. */
static void publish_upload(const struct query *query, bool pin, struct answer *answer)
{
    struct resolver *resolver = query->resolver;
    CLEANUP(result_release) struct result *upload = result_retain(answer->result);
    CLEANUP(result_release)
    struct result *earlier =
        cache_find_id(resolver->cache, result_facts(upload)->build_id, resolver->options);
    answer_take(answer, cache_publish_if_better(upload, pin));
    record_inherit(resolver, answer->result, earlier, true);
    record_inherit(resolver, answer->result, upload, true);
    describe_id(query, answer, true);
}

bool add_upload(const struct query *query, bool pin, struct answer *answer)
{
    enum production production = PRODUCTION_AGAIN;
    for (uint32_t tries = 0; production == PRODUCTION_AGAIN && tries < MAX_PRODUCTION_TRIES;
         tries++)
        production = produce_upload(query, answer);
    if (production != PRODUCTION_DONE)
        return false;
    publish_upload(query, pin, answer);
    if (cache_await(answer->result, &answer->error))
        return true;
    cache_withdraw(answer->result);
    return fail_in(&answer->error, query->subject);
}
