#include "fs/resolve/results/produce.h"

#include "convert/base/text.h"
#include "discovery/search/trace.h"
#include "fs/resolve/results/conversion.h"
#include "fs/resolve/results/renewal.h"

#include <xxhash.h>

enum { VARIANT_SIZE = 320 };

/* A longer trace is not kept with a failure, which then stands until it expires. */
#define MAX_FAILED_TRACE (16 * KIB)

struct production_state {
    const struct recipe *recipe;
    struct search_outcome *outcome;
    size_t log_size; /* before any companion was sought */
    char variant[VARIANT_SIZE];
    uint64_t key; /* equal where the outcome is, failures included */
};

/*
 * Sets apart what else is made of an image: its tables, a guest's file of version 2, its ID's
 * result with stubs, and one made without that, where older releases may have kept another build's
 * DWARF.
 */
static const char *kind_of(const struct recipe *recipe)
{
    const struct resolver *resolver = recipe->query->resolver;
    if (recipe->query->wants_tables)
        return " tables";
    if (recipe->query->stubs_suffice)
        return " only stubs";
    if (version_for(resolver, recipe->search.image) !=
        (resolver->settings->output.gsym_version ?: 1))
        return " widened";
    return recipe->base ? " stubs" : recipe->has_refused_base ? " alone" : "";
}

/* A download's architecture is not known until it is fetched, and its ID says enough. */
static void describe(struct production_state *state, uint32_t revision)
{
    const struct resolver *resolver = state->recipe->query->resolver;
    const struct binary *image = state->recipe->search.image;
    format_array(state->variant, "r%u %s %s %s %jx%s", revision, resolver->options,
                 build_id_format(&image->slice.id).digits,
                 image->is_download ? "" : image->slice.arch,
                 (uintmax_t)resolver->settings->output.max_debugdata, kind_of(state->recipe));
    const uint64_t seed = XXH3_64bits_withSeed(state->variant, strlen(state->variant),
                                               resolver->seed ^ state->recipe->owner);
    state->key = XXH3_64bits_withSeed(image->identity, strlen(image->identity), seed) | 1;
}

static void forget_companions(const struct production_state *state)
{
    state->outcome->log.size = state->log_size;
    state->outcome->debug_file[0] = 0;
}

/* Looking at what is cached waits for servers only if the result itself is wanted. */
static bool still_holds(const struct production_state *state, struct span trace,
                        const struct result *result)
{
    const struct recipe *recipe = state->recipe;
    struct resolver *resolver = recipe->query->resolver;
    if (recipe->base) {
        CLEANUP(buffer_deinit) struct buffer expected = {0};
        trace_of_base(&expected, recipe->base);
        return expected.size && trace.size == expected.size &&
               memcmp(trace.data, expected.data, trace.size) == 0;
    }
    struct replay replay = {.trace = trace, .search = recipe->search};
    replay.search.may_wait &= recipe->query->goal == GOAL_CONVERT;
    /* A watch does not see what is mounted in another process's namespace, and it keeps no log. */
    const int root = recipe->search.view.root;
    const bool is_own_tree = root == resolver->paths.root || root == resolver->system.root;
    if (result && is_own_tree && !recipe->search.wants_log) {
        replay.watches = resolver->watches;
        replay.watch_key = state->key + scramble((uint64_t)result_number(result));
    }
    forget_companions(state);
    return trace_holds(&replay, state->outcome);
}

/* A new reference, or NULL. */
static struct result *find_cached(const struct production_state *state)
{
    struct resolver *resolver = state->recipe->query->resolver;
    CLEANUP(result_list_deinit) result_list results = {0};
    cache_find(resolver->cache, state->recipe->search.image->identity, state->variant, &results);
    /* So that nothing a guest has found can become an ID that others are served. */
    const bool is_for_shared_id = !state->recipe->owner && !resolver->settings->is_guest;
    VECTOR_EACH (result, &results) {
        if (!(is_for_shared_id && result_facts(*result)->maker == GUEST) &&
            still_holds(state, result_facts(*result)->trace, *result))
            return result_retain(*result);
    }
    return NULL;
}

static void remember_failure(const struct production_state *state, struct span trace,
                             const struct error *error)
{
    struct resolver *resolver = state->recipe->query->resolver;
    CLEANUP(buffer_deinit) struct buffer memo = {0};
    buffer_append(&memo, error, sizeof *error);
    if (trace.size > MAX_FAILED_TRACE) {
        expiring_add(&resolver->memos[MEMO_PRODUCE], state->key, first_retry(resolver),
                     buffer_span(&memo));
        return;
    }
    buffer_append(&memo, trace.data, trace.size);
    if (!memo.failed)
        expiring_back_off(&resolver->memos[MEMO_PRODUCE], state->key, first_retry(resolver),
                          LAST_RETRY, buffer_span(&memo));
}

static bool recall_failure(const struct production_state *state, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer memo = {0};
    if (!expiring_holds(&state->recipe->query->resolver->memos[MEMO_PRODUCE], state->key, &memo) ||
        memo.size < sizeof *error)
        return false;
    memcpy(error, memo.data, sizeof *error);
    return still_holds(state, (struct span){memo.data + sizeof *error, memo.size - sizeof *error},
                       NULL);
}

/* PRODUCTION_NOT_YET unless a result is cached, or a failure remembered. */
static enum production recall(const struct production_state *state, struct answer *answer)
{
    answer_take(answer, find_cached(state));
    if (answer->result)
        return PRODUCTION_DONE;
    if (recall_failure(state, &answer->error)) {
        answer->is_logged = true;
        return PRODUCTION_FAILED;
    }
    forget_companions(state);
    return PRODUCTION_NOT_YET;
}

static enum production convert(const struct production_state *state, struct answer *answer)
{
    const struct query *query = state->recipe->query;
    CLEANUP(buffer_deinit) struct buffer trace = {0};
    const enum production production =
        convert_in_worker(state->recipe, state->variant, &trace, state->outcome, answer);
    if (production != PRODUCTION_FAILED)
        return production;
    if (answer->error.kind != ERROR_SYSTEM && !state->recipe->is_upload)
        remember_failure(state, buffer_span(&trace), &answer->error);
    answer->is_logged = false;
    if (!state->recipe->base)
        answer_log_failure(query, answer);
    return production;
}

static enum production recall_or_convert(const struct production_state *state,
                                         struct answer *answer)
{
    const struct query *query = state->recipe->query;
    const bool may_convert =
        query->goal == GOAL_CONVERT && state->recipe->search.image->file.descriptor >= 0;
    enum production production = recall(state, answer);
    while (production == PRODUCTION_NOT_YET && may_convert) {
        if (!job_goes_on(query->job, &answer->error))
            return PRODUCTION_FAILED;
        answer->has_waited = true;
        const bool has_claim = job_claim(query->job, state->key);
        /* Either way, another job may have ended since the last look. */
        production = recall(state, answer);
        if (has_claim && production == PRODUCTION_NOT_YET)
            production = convert(state, answer);
        if (has_claim)
            job_release_claim(query->job);
    }
    return production;
}

/* What an earlier converter made of the same inputs: a new reference, or NULL. */
static struct result *find_older(const struct recipe *recipe)
{
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    struct recipe at_hand = *recipe;
    at_hand.search.may_wait = false;
    struct production_state state = {.recipe = &at_hand, .outcome = &outcome};
    struct result *older = NULL;
    for (uint32_t revision = CONVERTER_REVISION - 1; revision > 0 && !older; revision--) {
        describe(&state, revision);
        older = find_cached(&state);
    }
    return older;
}

/* A path's old result may be from a download that no server has any longer. */
static bool fall_back(const struct production_state *state, enum production production,
                      struct answer *answer)
{
    const struct query *query = state->recipe->query;
    if (!state->recipe->owner || state->recipe->base || query->wants_tables ||
        production == PRODUCTION_AGAIN || is_full(answer->result))
        return false;
    CLEANUP(result_release) struct result *older = find_older(state->recipe);
    if (!older || (answer->result && answer->quality >= result_facts(older)->quality))
        return false;
    renewal_put_off(query, older);
    if (renewal_is_put_off(query->resolver, older))
        state->outcome->is_unsure = false;
    else if (production == PRODUCTION_NOT_YET)
        return false;
    return answer_share(answer, older);
}

enum production produce(const struct recipe *recipe, struct search_outcome *outcome,
                        struct answer *answer)
{
    struct production_state state = {
        .recipe = recipe, .outcome = outcome, .log_size = outcome->log.size};
    describe(&state, CONVERTER_REVISION);
    result_release(&answer->result);
    forget_companions(&state);
    const enum production production =
        recipe->is_upload ? convert(&state, answer) : recall_or_convert(&state, answer);
    if (fall_back(&state, production, answer))
        return PRODUCTION_DONE;
    if (production == PRODUCTION_FAILED)
        search_blame(outcome, &answer->error);
    return production;
}
