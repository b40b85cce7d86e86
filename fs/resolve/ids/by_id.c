#include "fs/resolve/ids/by_id.h"

#include "cache/rank.h"
#include "convert/base/text.h"
#include "convert/report/image_json.h"
#include "fs/resolve/fleet/fetch.h"
#include "fs/resolve/ids/binaries.h"
#include "fs/resolve/ids/freshness.h"
#include "fs/resolve/results/loans.h"
#include "fs/resolve/results/produce.h"
#include "fs/resolve/results/record.h"
#include "fs/resolve/results/renewal.h"

#include <xxhash.h>

/* The search for one ID's result. */
struct attempt {
    const struct query *query;
    const struct build_id *id;
    const struct binary *stripped;
    struct result *published; /* what the ID has; may be NULL */
    struct search_query search;
    struct search_outcome *outcome;
    struct binary source;
    struct error mount_failure;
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

static bool may_ask_store(struct attempt *attempt)
{
    return attempt->query->resolver->discovery->remote.is_configured &&
           attempt->search.uses_servers && !has_local_dwarf(attempt);
}

/* A miss leaves the answer as it is. */
static bool fetch_older_from_store(const struct attempt *attempt, struct answer *answer)
{

    CLEANUP(answer_deinit) struct answer older;
    answer_init(&older);
    for (uint32_t revision = CONVERTER_REVISION - 1; revision > 0; revision--) {
        if (fleet_fetch(attempt->query, attempt->id, revision, &attempt->search, attempt->outcome,
                        &older)) {
            return answer_share(answer, older.result);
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
    const bool is_current_upload = is_upload(facts) && facts->revision >= CONVERTER_REVISION;
    if (facts->quality != QUALITY_SYMBOLS || is_current_upload)
        return false;
    return source->slice.has_symbols || strcmp(facts->identity, source->identity) == 0;
}

static bool fail_for_no_source(const struct attempt *attempt, struct error *error)
{
    const struct resolver *resolver = attempt->query->resolver;
    const struct build_id_text id = build_id_format(attempt->id);
    if (attempt->source.file.descriptor >= 0)
        error_set(error, ERROR_NOT_FOUND,
                  "the file with ID %s has no DWARF for code and no function names", id.digits);
    else if (attempt->outcome->failure.kind != ERROR_NONE)
        error_set(error, ERROR_NOT_FOUND, "ID %s could not be had", id.digits);
    else if (attempt->mount_failure.kind != ERROR_NONE)
        *error = attempt->mount_failure;
    else if (resolver->settings->is_guest)
        error_set(error, ERROR_NOT_FOUND,
                  "%s: neither the cache, a mount at %s nor a source has this ID", id.digits,
                  mount_to_ask(resolver));
    else
        error_set(error, ERROR_NOT_FOUND, "no source has ID %s", id.digits);
    search_blame(attempt->outcome, error);
    return false;
}

static void publish(const struct attempt *attempt, struct answer *answer)
{
    struct result *held = attempt->published;
    const enum winner winner =
        held ? rank_results(result_facts(held), result_facts(answer->result), is_complete(held))
             : WINNER_NEW;
    if (winner == WINNER_NEW_ANYWAY)
        cache_discard(held);
    if (winner == WINNER_HELD)
        answer_share(answer, held);
    else if (winner != WINNER_NEW_FOR_NOW)
        answer_take(answer, cache_publish_if_better(answer->result, false));
}

/* The source, or else a binary with stubs, whose conversion finds the source as its debug file. */
static const struct binary *choose_image(const struct attempt *attempt, struct binary *found)
{
    const struct binary *source = &attempt->source;
    if (source->slice.has_stubs || !source->slice.has_dwarf || attempt->query->wants_tables)
        return source;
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
    if (answer->result && answer->result != attempt->published && !attempt->query->wants_tables)
        publish(attempt, answer);
    /* A guest may yet want its tables. */
    if (source->is_download && is_complete(answer->result) &&
        !attempt->query->resolver->settings->is_guest)
        downloads_drop(attempt->search.discovery->downloads, source->identity);
    return production;
}

/* The downloads that the cache may have a result of, so that they need not be fetched again. */
static size_t list_assumptions(const struct attempt *attempt, char identities[2][IDENTITY_SIZE])
{
    const struct resolver *resolver = attempt->query->resolver;
    if (resolver->settings->is_guest) {
        discovery_name_download(resolver->discovery, attempt->id, "debuginfo", identities[0]);
        discovery_name_download(resolver->discovery, attempt->id, "executable", identities[1]);
        return 2;
    }
    if (attempt->published)
        format_array(identities[0], "%s", result_facts(attempt->published)->identity);
    return attempt->published != NULL;
}

/* Local DWARF, the servers' DWARF, and then either's symbols, in the order of search.c. */
static bool make_from_sources(struct attempt *attempt, struct answer *answer)
{
    const size_t log_size = attempt->outcome->log.size;
    char assumptions[2][IDENTITY_SIZE];
    const size_t count = list_assumptions(attempt, assumptions);
    struct search_query search = attempt->search;
    for (uint32_t refuted = 0, tries = 1;;) {
        search.assumed = refuted < count ? assumptions[refuted] : NULL;
        if (!find_source(attempt, &search) || !could_improve(attempt))
            return fail_for_no_source(attempt, &answer->error);
        const enum production production = produce_from_source(attempt, answer);
        if (production == PRODUCTION_NOT_YET && is_assumed(&attempt->source))
            refuted++;
        else if (production != PRODUCTION_AGAIN || tries++ == MAX_PRODUCTION_TRIES)
            return production == PRODUCTION_DONE || production == PRODUCTION_NOT_YET;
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

/* An ID's candidates, in order. The first that is complete ends the search. */
static bool try_candidates(struct attempt *attempt, struct answer *answer)
{
    const struct query *query = attempt->query;
    struct resolver *resolver = query->resolver;

    /* 1. For a guest, what a mount has. */
    CLEANUP(result_release)
    struct result *loan = borrow_id(query, attempt->id, &attempt->mount_failure);
    if (is_complete(loan))
        return answer_share(answer, loan);

    /* 2. What the cache has published: an upload, or what was made of sources that are unchanged.
     */
    struct result *published =
        cache_find_id(resolver->cache, build_id_format(attempt->id).digits, resolver->options);
    attempt->published = published;
    if (is_complete(published) && !is_outdated(resolver, published))
        return answer_share(answer, published);
    attempt->search = search_for_id(attempt);
    const bool is_put_off = renewal_is_put_off(resolver, published);
    if (is_put_off)
        attempt->search.uses_servers = attempt->search.may_wait = false;

    /* 3. The fleet's store, unless a local source has DWARF. */
    const bool asks_store = may_ask_store(attempt);
    bool is_found = asks_store && fleet_fetch(query, attempt->id, CONVERTER_REVISION,
                                              &attempt->search, attempt->outcome, answer);
    const bool store_missed = asks_store && !is_found && answer->error.kind != ERROR_UNREACHABLE;

    /* 4. A conversion of what the sources have. */
    is_found = is_found || make_from_sources(attempt, answer);

    /* 5. What an earlier converter left in the store. */
    if (store_missed && !is_full(published) && (!is_found || answer->quality != QUALITY_FULL))
        is_found |= fetch_older_from_store(attempt, answer);

    /* 6. The lesser results that 2 and 1 gave. */
    if (!is_found && published)
        is_found = answer_share(answer, published);
    is_found |= prefer_loan(query, loan, answer);

    if (is_full(answer->result) && !is_complete(answer->result))
        renewal_put_off(query, answer->result);
    const bool is_settled = is_complete(answer->result) || (is_put_off && answer->result);
    answer->is_provisional = attempt->outcome->is_unsure && !is_settled;
    return is_found || answer->is_provisional;
}

bool resolve_id(const struct query *query, const struct build_id *id, const struct binary *stripped,
                struct search_outcome *outcome, struct answer *answer)
{
    struct attempt attempt = {.query = query,
                              .id = id,
                              .stripped = stripped,
                              .outcome = outcome,
                              .source = BINARY_NOTHING};
    answer->id = *id;
    if (query->wants_tables)
        attempt.search = search_for_id(&attempt);
    const bool is_found = query->wants_tables ? make_from_sources(&attempt, answer)
                                              : try_candidates(&attempt, answer);
    if (answer->result)
        record_inherit(query->resolver, answer->result, attempt.published, false);
    binary_close(&attempt.source);
    result_release(&attempt.published);
    return is_found;
}

void describe_id(const struct query *query, struct answer *answer, bool waits)
{
    const struct result_facts *facts = result_facts(answer->result);
    if (query->offset_effort == OFFSETS_NOT_SOUGHT) {
        image_from_text(&answer->image, facts->report);
        return;
    }
    CLEANUP(id_record_deinit) struct id_record record;
    id_record_init(&record, query->resolver, answer->result);
    answer->error.kind = ERROR_NONE;
    if (query->goal == GOAL_CONVERT &&
        seek_offsets(query, &answer->id, facts->revision, &record.image, buffer_span(&record.gsym),
                     &answer->error))
        record_save(query->resolver, facts->build_id, &record.image, waits);
    answer->lacks_offsets_for_now = answer->error.kind && image_lacks_offsets(&record.image);
    answer->image = record.image;
    record.image = (struct image){0};
}
