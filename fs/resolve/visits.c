#include "fs/resolve/visits.h"

#include "convert/base/text.h"
#include "discovery/search/settling.h"
#include "discovery/store/checksums.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/fleet/fetch.h"
#include "fs/resolve/fleet/files.h"
#include "fs/resolve/fleet/send.h"
#include "fs/resolve/resolve.h"
#include "fs/resolve/results/recipe.h"

enum { VISITOR_COUNT = 8 };

/* What `cache add` published has no identity. What came from the store does not go back. */
static bool is_writers_own(const struct resolver *resolver, const struct result *result)
{
    return resolver->settings->remote_write && resolver->discovery->remote.is_configured &&
           result_facts(result)->identity[0] && !is_fetched(result);
}

static bool is_shareable(const struct resolver *resolver, const struct result *result)
{
    return is_writers_own(resolver, result) && is_full(result) &&
           result_facts(result)->revision == CONVERTER_REVISION;
}

static bool had_settled(const struct result *result)
{
    return inputs_had_settled(local_inputs_of(result), result_facts(result)->created);
}

/* One visit to one of the writer's IDs. */
struct visit {
    struct query query; /* with no job, unless somebody waits for the visit */
    struct errand *errand;
    struct answer *answer; /* has the ID's result, or NULL */
};

static enum settling settling_of(const struct visit *visit)
{
    const struct result *result = visit->answer->result;
    if (!result)
        return INPUTS_CHANGED;
    const struct resolver *resolver = visit->query.resolver;
    const struct local_inputs inputs = local_inputs_of(result);
    const int64_t created = result_facts(result)->created;
    struct error *cause = &visit->answer->error;
    return visit->query.job ? inputs_await_settling(&resolver->system, &resolver->jobs.is_closed,
                                                    inputs, created, cause)
                            : inputs_settling(&resolver->system, inputs, created, cause);
}

static void convert_again(const struct visit *visit, struct answer *answer)
{
    struct job job = {
        .uid = visit->query.resolver->own.uid, .subject = visit->query.subject, .is_public = true};
    struct query query = visit->query;
    if (query.job) {
        resolve(&query, answer);
        return;
    }
    query.job = &job;
    job_begin(&query.resolver->jobs, &job);
    resolve(&query, answer);
    job_end(&job);
}

/* Gives the answer what an open would give now. False if that is what it had. */
static bool renew(const struct visit *visit)
{
    CLEANUP(answer_deinit) struct answer latest;
    /* The peek keeps a source that is gone for good from costing a request at each visit. */
    peek(visit->query.resolver, NULL, visit->query.subject, false, &latest);
    if (!latest.result) {
        answer_deinit(&latest);
        convert_again(visit, &latest);
    }
    if (!latest.result || latest.result == visit->answer->result)
        return false;
    visit->errand->is_owed = visit->errand->is_new = true;
    return answer_share(visit->answer, latest.result);
}

static enum settling catch_up(const struct visit *visit)
{
    enum settling settling = settling_of(visit);
    for (uint32_t tries = 0;
         settling == INPUTS_CHANGED && tries < MAX_PRODUCTION_TRIES && renew(visit); tries++)
        settling = settling_of(visit);
    return settling;
}

/* Leaves in the errand what is still to do. */
static enum visit_end send_if_owed(const struct visit *visit, bool is_whole)
{
    struct errand *errand = visit->errand;
    struct answer *answer = visit->answer;
    const uint64_t digest = result_facts(answer->result)->digest;
    if (is_whole && digest != errand->whole) {
        errand->is_new |= errand->whole != 0;
        errand->is_owed = true;
        errand->whole = digest;
    }
    if (!errand->is_owed)
        return VISIT_IDLE;
    if (digest != errand->whole) {
        errand->is_owed = false;
        error_prefix(&answer->error, "not uploaded");
        return VISIT_WITHHELD;
    }
    if (!fleet_send(visit->query.resolver, answer->result, errand->is_new, &answer->error))
        return VISIT_FAILED;
    errand->is_owed = errand->is_new = false;
    return VISIT_DONE;
}

/* If a result is held back, the answer's error says why. */
static enum visit_end visit_own(const struct visit *visit)
{
    const struct resolver *resolver = visit->query.resolver;
    struct answer *answer = visit->answer;
    const enum settling settling = catch_up(visit);
    if (!answer->result || !is_writers_own(resolver, answer->result))
        return VISIT_LAST;
    if (settling == INPUTS_UNSETTLED) {
        error_prefix(&answer->error, "not uploaded");
        return VISIT_TOO_SOON;
    }
    /* The ID may have kept a larger result, of a state that did not last. */
    if (settling == INPUTS_SETTLED && is_shareable(resolver, answer->result))
        answer_take(answer, cache_publish_if_better(answer->result, false));
    if (is_shareable(resolver, answer->result))
        return send_if_owed(visit, settling == INPUTS_SETTLED || had_settled(answer->result));
    visit->errand->is_owed = false;
    return VISIT_IDLE;
}

static enum visit_end visit_fetched(struct query query, struct errand *errand,
                                    struct result *result)
{
    if (!result || !is_fetched(result))
        return VISIT_LAST;
    struct job job = {.uid = query.resolver->own.uid, .subject = query.subject, .is_public = true};
    query.job = &job;
    job_begin(&query.resolver->jobs, &job);
    errand->is_owed = !fleet_fetch_successor(&query, &errand->id, result);
    job_end(&job);
    return errand->is_owed ? VISIT_FAILED : VISIT_DONE;
}

static enum visit_end run_errand(struct resolver *resolver, struct errand *errand)
{
    const struct build_id_text id = build_id_format(&errand->id);
    const struct query query = {.resolver = resolver, .subject = id.digits, .goal = GOAL_CONVERT};
    CLEANUP(answer_deinit) struct answer answer;
    answer_init(&answer);
    answer_take(&answer, cache_find_id(resolver->cache, id.digits, resolver->options));
    if (errand->is_fetched)
        return visit_fetched(query, errand, answer.result);
    /* A result that was evicted or removed is made again only if the store still waits for it. */
    if (answer.result ? !is_writers_own(resolver, answer.result) : !errand->is_owed)
        return VISIT_LAST;
    const enum visit_end end = visit_own(&(struct visit){query, errand, &answer});
    /* What the end of this server has cut short is left to the next. */
    if (resolver->jobs.is_closed)
        return VISIT_TOO_SOON;
    if (end == VISIT_FAILED || end == VISIT_WITHHELD)
        log_line("%s: %s", id.digits, answer.error.message);
    return end;
}

static void run_visitor(void *context)
{
    struct resolver *resolver = context;
    for (struct errand errand; followed_take(&resolver->followed, &errand);) {
        const enum visit_end end = run_errand(resolver, &errand);
        followed_give_back(&resolver->followed, &errand, end);
    }
}

void fleet_start(struct resolver *resolver)
{
    for (uint32_t i = 0; i < VISITOR_COUNT && resolver->discovery->remote.is_configured; i++)
        threads_run(&resolver->threads, run_visitor, resolver);
}

void fleet_offer(struct resolver *resolver, const char *subject, struct result *result, bool is_new)
{
    struct build_id id;
    if (!resolver->discovery->remote.is_configured ||
        !build_id_parse(&id, text_of(result_facts(result)->build_id)))
        return;
    if (is_fetched(result))
        followed_note_use(&resolver->followed, &id);
    else if (!is_path_subject(subject) && is_writers_own(resolver, result))
        followed_offer(&resolver->followed, &id, result_number(result), is_new);
}

bool fleet_upload(const struct query *query, struct answer *answer)
{
    struct followed *followed = &query->resolver->followed;
    struct errand errand;
    if (!is_writers_own(query->resolver, answer->result))
        return true;
    if (!followed_take_now(followed, &answer->id, &errand))
        return fail(&answer->error, ERROR_SYSTEM, "not uploaded: gsymfs is stopping");
    errand.is_new |= answer->has_waited;
    const enum visit_end end = visit_own(&(struct visit){*query, &errand, answer});
    followed_give_back(followed, &errand, end);
    return end == VISIT_DONE || end == VISIT_IDLE || end == VISIT_LAST;
}

bool fleet_withholds(const struct resolver *resolver, const struct result *result)
{
    return !is_shareable(resolver, result) && !is_fetched(result);
}

/* An upload was made of settled files. The ID may have kept a better result, which need not be. */
static bool check_settled(const struct resolver *resolver, const struct result *result,
                          struct error *error)
{
    const struct result_facts *facts = result_facts(result);
    return !facts->identity[0] || had_settled(result) ||
           inputs_await_settling(&resolver->system, &resolver->jobs.is_closed,
                                 local_inputs_of(result), facts->created,
                                 error) == INPUTS_SETTLED ||
           fail_in(error, "not uploaded");
}

bool fleet_publish(struct resolver *resolver, struct result *result, struct error *error)
{
    return fleet_takes(result, error) && check_settled(resolver, result, error) &&
           fleet_send(resolver, result, true, error);
}

void fleet_describe(const struct resolver *resolver, const struct result *result, json_t *report)
{
    const struct result_facts *facts = result_facts(result);
    if (!is_full(result))
        return;
    char key[FLEET_KEY_SIZE];
    fleet_key(resolver, facts->build_id, facts->revision, GSYM_SUFFIX, key);
    json_t *store = json_pack("{ss}", "name", key);
    checksums_set(store, facts->digest, NULL);
    json_object_set_new(report, "store", store);
}
