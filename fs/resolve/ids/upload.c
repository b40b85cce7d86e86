#include "fs/resolve/ids/upload.h"

#include "cache/rank.h"
#include "fs/resolve/fleet/fetch.h"
#include "fs/resolve/fleet/send.h"
#include "fs/resolve/ids/by_id.h"
#include "fs/resolve/ids/rivals.h"
#include "fs/resolve/results/produce.h"
#include "fs/resolve/results/record.h"

#include <xxhash.h>

/* So that an upload meets what an earlier one left, whichever replica that went to. */
static void catch_up_with_store(const struct query *query, const struct build_id *id)
{
    struct resolver *resolver = query->resolver;
    CLEANUP(answer_deinit) struct answer answer;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    answer_init(&answer);
    search_outcome_init(&outcome);
    answer_take(&answer,
                cache_find_id(resolver->cache, build_id_format(id).digits, resolver->options));
    const struct search_query search = search_for(query, &resolver->system);
    if (!is_complete(answer.result))
        fleet_fetch(query, id, CONVERTER_REVISION, &search, &outcome, &answer);
}

static bool open_upload(const struct query *query, bool pin, struct binary *image,
                        struct error *error)
{
    const char *path = query->binary ?: query->subject;
    if (!binary_open(&query->resolver->system, path, &query->slice, image, error))
        return fail_in(error, path);
    if (image->slice.id.size * 2 < BUILD_ID_MIN_DIGITS)
        return fail(error, ERROR_NOT_FOUND, "%s: it has no build ID or UUID to be published under",
                    path);
    if (query->posted_in && query->resolver->discovery->remote.is_configured)
        catch_up_with_store(query, &image->slice.id);
    /* Until it is published, so that of two builds that come at once, one meets the other. */
    while (!job_claim(query->job, XXH3_64bits(image->slice.id.bytes, image->slice.id.size) | 1))
        if (!job_goes_on(query->job, error))
            return false;
    return check_upload(query, image, pin, error) || fail_in(error, query->subject);
}

bool compare_upload(const struct query *query, struct error *error)
{
    CLEANUP(binary_close) struct binary image;
    const bool is_same_build = open_upload(query, false, &image, error);
    job_release_claim(query->job);
    return is_same_build;
}

/* A binary that names nothing still gives its file offsets to the result that its ID has. */
static bool add_only_offsets(const struct query *query, const struct binary *image,
                             struct answer *answer)
{
    struct resolver *resolver = query->resolver;
    const struct build_id_text id = build_id_format(&image->slice.id);
    CLEANUP(image_deinit) struct image offered = {0};
    record_of_binary(&offered, image);
    if (answer->error.kind != ERROR_NOT_FOUND || !image_has_offsets(&offered))
        return false;
    answer_take(answer, cache_find_id(resolver->cache, id.digits, resolver->options));
    if (answer->result)
        record_offer(resolver, answer->result, &offered, true);
    return answer->result != NULL;
}

static enum production produce_upload(const struct query *query, bool pin, struct answer *answer)
{
    const struct view *view = &query->resolver->system;
    CLEANUP(binary_close) struct binary image;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    if (!open_upload(query, pin, &image, &answer->error))
        return PRODUCTION_FAILED;
    struct recipe recipe = {.query = query, .search = search_for(query, view), .is_upload = true};
    char *const given[ROLE_COUNT] = {[ROLE_DEBUG] = query->binary ? (char *)query->subject : NULL};
    recipe.search.image = &image;
    recipe.search.given = given;
    recipe.search.only_folder = query->posted_in;
    const enum production production = produce(&recipe, &outcome, answer);
    return production == PRODUCTION_FAILED && add_only_offsets(query, &image, answer)
               ? PRODUCTION_DONE
               : production;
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
}

/* The store's result stays if it is better, and may learn its offsets from the upload. */
static bool send_upload(const struct query *query, struct answer *answer)
{
    struct resolver *resolver = query->resolver;
    CLEANUP(result_release) struct result *upload = result_retain(answer->result);
    CLEANUP(result_release)
    struct result *held =
        cache_find_id(resolver->cache, result_facts(upload)->build_id, resolver->options);
    const bool is_converted = upload != held && is_upload(result_facts(upload));
    const bool is_new =
        is_converted &&
        (!held || !is_fetched(held) || !facts_are_better(result_facts(held), result_facts(upload)));
    if (!is_new && held)
        answer_share(answer, held);
    record_inherit(resolver, answer->result, is_new ? held : upload, true);
    describe_id(query, answer, true);
    const bool is_sent = fleet_takes(answer->result, &answer->error) &&
                         fleet_send(resolver, answer->result, is_new, &answer->error);
    if (is_sent && is_new)
        fleet_keep_sent(resolver, &answer->id, upload);
    if (is_converted)
        cache_discard(upload);
    return is_sent || fail_in(&answer->error, query->subject);
}

/* On success the job still has the claim on the ID. */
static bool convert_upload(const struct query *query, bool pin, struct answer *answer)
{
    enum production production = PRODUCTION_AGAIN;
    for (uint32_t tries = 0; production == PRODUCTION_AGAIN && tries < MAX_PRODUCTION_TRIES;
         tries++) {
        production = produce_upload(query, pin, answer);
        if (production != PRODUCTION_DONE)
            job_release_claim(query->job);
    }
    return production == PRODUCTION_DONE;
}

bool relay_upload(const struct query *query, struct answer *answer)
{
    if (!convert_upload(query, false, answer))
        return false;
    const bool is_sent = send_upload(query, answer);
    job_release_claim(query->job);
    return is_sent;
}

bool add_upload(const struct query *query, bool pin, struct answer *answer)
{
    if (!convert_upload(query, pin, answer))
        return false;
    publish_upload(query, pin, answer);
    job_release_claim(query->job);
    describe_id(query, answer, true);
    if (cache_await(answer->result, &answer->error))
        return true;
    cache_withdraw(answer->result);
    return fail_in(&answer->error, query->subject);
}
