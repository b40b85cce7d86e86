#include "fs/resolve/ids/by_id.h"

#include "convert/base/text.h"
#include "fs/resolve/fleet/fetch.h"
#include "fs/resolve/ids/freshness.h"
#include "fs/resolve/ids/offset_search.h"
#include "fs/resolve/ids/stubs.h"
#include "fs/resolve/results/offsets.h"
#include "fs/resolve/results/produce.h"
#include "fs/resolve/results/renewal.h"

#include <xxhash.h>

/* One attempt to find something better than the ID has. */
struct attempt {
    const struct query *query;
    const struct build_id *id;
    const struct binary *stripped;
    struct result *published; /* what the ID has; may be NULL */
    struct search_query search;
    struct search_outcome *outcome;
    struct binary source;
    bool may_ask_store_again; /* it was asked, and could be reached */
};

/* A download that a cached result was made from is not fetched just to be looked at. */
static bool is_assumed(const struct binary *source)
{
    return source->is_download && source->file.descriptor < 0;
}

static bool find_source(struct attempt *attempt, const struct search_query *search)
{
    const struct companion_request request = {.role = ROLE_DEBUG, .id = *attempt->id};
    struct binary *source = &attempt->source;
    binary_close(source);
    if (!search_find(search, &request, source, attempt->outcome))
        return false;
    if (is_assumed(source))
        source->slice =
            (struct slice_summary){.id = *attempt->id, .has_code = true, .has_dwarf = true};
    const struct slice_summary *slice = &source->slice;
    if (!attempt->stripped)
        return slice->has_code && (slice->has_dwarf || slice->has_some_names);
    const bool has_other_arch =
        slice->arch[0] && strcmp(slice->arch, attempt->stripped->slice.arch) != 0;
    return slice->has_code && slice->has_dwarf && !has_other_arch;
}

static bool has_local_dwarf(struct attempt *attempt)
{
    struct search_query local = attempt->search;
    local.uses_servers = false;
    local.wants_log = false;
    return find_source(attempt, &local) && attempt->source.slice.has_dwarf;
}

/* The remote store comes after local DWARF and before the servers. */
static bool fetch_from_store(struct attempt *attempt, struct answer *answer)
{
    const bool has_store = attempt->query->resolver->discovery->remote.is_configured;
    if (!has_store || !attempt->search.uses_servers || has_local_dwarf(attempt))
        return false;
    if (fleet_fetch(attempt->query, attempt->id, CONVERTER_REVISION, &attempt->search,
                    attempt->outcome, answer))
        return true;
    attempt->may_ask_store_again = answer->error.kind != ERROR_UNREACHABLE;
    return false;
}

/* What earlier converters left in the store comes last. A miss leaves the answer as it is. */
static bool fetch_older_from_store(const struct attempt *attempt, struct answer *answer)
{
    if (!attempt->may_ask_store_again || is_full(attempt->published))
        return false;
    CLEANUP(answer_deinit) struct answer older;
    answer_init(&older);
    for (uint32_t revision = CONVERTER_REVISION - 1; revision > 0; revision--) {
        if (fleet_fetch(attempt->query, attempt->id, revision, &attempt->search, attempt->outcome,
                        &older)) {
            answer_take(answer, result_retain(older.result));
            return true;
        }
    }
    return false;
}

/* Whether converting the source could give anything better than the ID has. */
static bool could_improve(const struct attempt *attempt)
{
    const struct binary *source = &attempt->source;
    if (!attempt->published || source->slice.has_dwarf)
        return true;
    const struct result_facts *facts = result_facts(attempt->published);
    const bool is_current_upload = !facts->identity[0] && facts->revision >= CONVERTER_REVISION;
    if (facts->quality != QUALITY_SYMBOLS || is_current_upload)
        return false;
    return source->slice.has_symbols || strcmp(facts->identity, source->identity) == 0;
}

static bool fail_for_no_source(const struct attempt *attempt, struct error *error)
{
    const struct build_id_text id = build_id_format(attempt->id);
    if (attempt->source.file.descriptor >= 0)
        error_set(error, ERROR_NOT_FOUND,
                  "the file with ID %s has no DWARF for code and no function names", id.digits);
    else if (attempt->outcome->failure.kind != ERROR_NONE)
        error_set(error, ERROR_NOT_FOUND, "ID %s could not be had", id.digits);
    else
        error_set(error, ERROR_NOT_FOUND, "no source has ID %s", id.digits);
    search_blame(attempt->outcome, error);
    return false;
}

/*
 * When a complete result's inputs have changed, either state of them may be the half-written one,
 * whatever its quality says. That one gives fewer bytes, so the ID keeps the larger result.
 */
static void publish(const struct attempt *attempt, struct answer *answer)
{
    if (is_complete(attempt->published)) {
        const struct result_facts *old = result_facts(attempt->published);
        const struct result_facts *new = result_facts(answer->result);
        /* It is still served, for as long as its source is there. */
        if (new->size < old->size &&new->quality == old->quality)
            return;
        if (new->size > old->size &&new->quality < old->quality)
            cache_discard(attempt->published);
    }
    answer_take(answer, cache_publish_if_better(answer->result, false));
}

static bool offers_stubs(const struct query *query, const struct binary *stripped)
{
    return stripped && adds_stubs(query, stripped) && is_trusted_for_id(query, &stripped->file);
}

/* The source, or else a binary with stubs, whose conversion finds the source as its debug file. */
static const struct binary *choose_image(const struct attempt *attempt, struct binary *found)
{
    const struct binary *source = &attempt->source;
    if (source->slice.has_stubs || !source->slice.has_dwarf)
        return source;
    if (offers_stubs(attempt->query, attempt->stripped))
        return attempt->stripped;
    return find_binary_with_stubs(attempt->query, attempt->id, found) ? found : source;
}

static enum production produce_from_source(struct attempt *attempt, struct answer *answer)
{
    const struct binary *source = &attempt->source;
    CLEANUP(binary_close) struct binary binary = BINARY_NOTHING;
    struct recipe recipe = {.query = attempt->query, .search = attempt->search};
    recipe.search.image = choose_image(attempt, &binary);
    recipe.search.uses_servers = true;
    recipe.search.may_wait = attempt->query->goal != GOAL_PEEK;
    answer->input = XXH3_64bits(source->identity, strlen(source->identity));
    const enum production production = produce(&recipe, attempt->outcome, answer);
    if (production == PRODUCTION_NOT_YET) {
        const bool has_lines = source->slice.has_dwarf || source->slice.has_go_table;
        answer->quality = has_lines ? QUALITY_FULL : QUALITY_SYMBOLS;
        format_array(answer->source, "%s", source->file.path);
    }
    if (answer->result && answer->result != attempt->published)
        publish(attempt, answer);
    if (source->is_download && is_complete(answer->result))
        downloads_drop(attempt->search.discovery->downloads, source->identity);
    return production;
}

static bool make_from_sources(struct attempt *attempt, struct answer *answer)
{
    const size_t log_size = attempt->outcome->log.size;
    struct search_query search = attempt->search;
    search.assumed = attempt->published ? result_facts(attempt->published)->identity : NULL;
    for (uint32_t tries = 1;; tries++) {
        if (!find_source(attempt, &search) || !could_improve(attempt))
            return fail_for_no_source(attempt, &answer->error);
        const enum production production = produce_from_source(attempt, answer);
        const bool needs_file = production == PRODUCTION_NOT_YET && is_assumed(&attempt->source);
        if (tries == MAX_PRODUCTION_TRIES || (production != PRODUCTION_AGAIN && !needs_file))
            return production == PRODUCTION_DONE || production == PRODUCTION_NOT_YET;
        search.assumed = NULL;
        attempt->outcome->log.size = log_size;
    }
}

static struct search_query search_for_id(const struct attempt *attempt)
{
    const struct resolver *resolver = attempt->query->resolver;
    const struct binary *stripped = attempt->stripped;
    struct search_query search = search_for(attempt->query, &resolver->system);
    search.is_confined = resolver->settings->sources.is_shared;
    search.has_fallback = attempt->published || (stripped && stripped->slice.has_some_names);
    search.needs_dwarf = stripped != NULL;
    /* A complete result outlives its source, and gives way only to another local file. */
    search.uses_servers = !is_complete(attempt->published);
    /* What is cached exists, whatever the servers say. */
    if (attempt->published && attempt->query->goal == GOAL_EXISTS)
        search.may_wait = false;
    return search;
}

static bool improve(struct attempt *attempt, struct answer *answer)
{
    struct result *published = attempt->published;
    attempt->search = search_for_id(attempt);
    const bool is_put_off = renewal_is_put_off(attempt->query->resolver, published);
    if (is_put_off)
        attempt->search.uses_servers = attempt->search.may_wait = false;
    bool is_found = fetch_from_store(attempt, answer) || make_from_sources(attempt, answer);
    if (!is_found || answer->quality != QUALITY_FULL)
        is_found |= fetch_older_from_store(attempt, answer);
    if (!is_found && published)
        answer_take(answer, result_retain(published));
    if (is_full(answer->result) && !is_complete(answer->result))
        renewal_put_off(attempt->query, answer->result);
    const bool is_settled = is_complete(answer->result) || (is_put_off && answer->result);
    answer->is_provisional = attempt->outcome->is_unsure && !is_settled;
    return is_found || published || answer->is_provisional;
}

static bool could_gain_stubs(const struct query *query, const struct binary *stripped,
                             const struct result *published)
{
    return stripped && adds_stubs(query, stripped) && lacks_stubs(published) &&
           is_trusted_for_id(query, &stripped->file);
}

static bool find_result(const struct query *query, const struct build_id *id,
                        const struct binary *stripped, struct search_outcome *outcome,
                        struct answer *answer)
{
    struct resolver *resolver = query->resolver;
    CLEANUP(result_release)
    struct result *published =
        cache_find_id(resolver->cache, build_id_format(id).digits, resolver->options);
    answer->id = *id;
    if (is_complete(published) && !is_outdated(resolver, published) &&
        !could_gain_stubs(query, stripped, published)) {
        answer_take(answer, result_retain(published));
        return true;
    }
    struct attempt attempt = {.query = query,
                              .id = id,
                              .stripped = stripped,
                              .published = published,
                              .outcome = outcome,
                              .source = BINARY_NOTHING};
    const bool is_found = improve(&attempt, answer);
    binary_close(&attempt.source);
    if (answer->result)
        offsets_inherit(resolver, answer->result, published);
    return is_found;
}

bool resolve_id(const struct query *query, const struct build_id *id, const struct binary *stripped,
                struct search_outcome *outcome, struct answer *answer)
{
    if (!find_result(query, id, stripped, outcome, answer))
        return false;
    if (answer->result && query->goal == GOAL_CONVERT)
        seek_offsets(query, id, answer->result);
    if (answer->result && stripped)
        offsets_learn_from_path(query, answer->result, stripped);
    return true;
}

static enum production produce_upload(const struct query *query, const struct slice_selector *slice,
                                      struct answer *answer)
{
    const struct view *view = &query->resolver->system;
    CLEANUP(binary_close) struct binary image;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    const char *path = query->binary ?: query->subject;
    if (!binary_open(view, path, slice, &image, &answer->error)) {
        error_prefix(&answer->error, path);
        return PRODUCTION_FAILED;
    }
    if (image.slice.id.size * 2 < BUILD_ID_MIN_DIGITS) {
        error_set(&answer->error, ERROR_NOT_FOUND,
                  "%s: it has no build ID or UUID to be published under", path);
        return PRODUCTION_FAILED;
    }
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
    offsets_inherit(resolver, answer->result, earlier);
    offsets_inherit(resolver, answer->result, upload);
    seek_offsets(query, &answer->id, answer->result);
    offsets_save(resolver);
}

bool add_upload(const struct query *query, const struct slice_selector *slice, bool pin,
                struct answer *answer)
{
    enum production production = PRODUCTION_AGAIN;
    for (uint32_t tries = 0; production == PRODUCTION_AGAIN && tries < MAX_PRODUCTION_TRIES;
         tries++)
        production = produce_upload(query, slice, answer);
    if (production != PRODUCTION_DONE)
        return false;
    publish_upload(query, pin, answer);
    if (cache_await(answer->result, &answer->error))
        return true;
    cache_withdraw(answer->result);
    return fail_in(&answer->error, query->subject);
}
