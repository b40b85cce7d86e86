#include "fs/resolve/ids/freshness.h"

#include "discovery/search/trace.h"
#include "fs/resolve/results/recipe.h"

#include <time.h>

/* In seconds. */
#define DISK_PATIENCE 1.0
#define SOURCELESS_SECONDS 1.0 /* for which a result that has no source is not checked again */
#define YOUNG_SECONDS 3600     /* in which a result's source is likely to be renamed into place */

/* From what the kernel has in memory. In doubt, false. */
static bool is_unchanged_at_a_glance(const struct resolver *resolver, const struct result *result)
{
    struct local_inputs inputs = local_inputs_of(result);
    for (const char *identity; (identity = local_inputs_next(&inputs));) {
        struct stat status;
        if (view_glance(&resolver->system, identity_path(identity), &status) != GLANCE_FOUND ||
            !identity_matches(identity, &status))
            return false;
    }
    return true;
}

struct check {
    struct resolver *resolver;
    struct result *result;
    bool is_outdated;
};

static bool has_many_inputs(const struct result *result)
{
    return result_facts(result)->trace.size >= LONG_TRACE;
}

static uint64_t watch_key(const struct result *result)
{
    return (uint64_t)result_number(result);
}

static bool inputs_are_unchanged(const struct check *check)
{
    struct view view = check->resolver->system;
    struct local_inputs inputs = local_inputs_of(check->result);
    view.watch = has_many_inputs(check->result) ? watch_begin(check->resolver->watches) : NULL;
    bool is_unchanged = true;
    for (const char *identity; is_unchanged && (identity = local_inputs_next(&inputs));) {
        CLEANUP(found_close) struct found found;
        struct error ignored;
        is_unchanged = view_find(&view, identity_path(identity), &found, &ignored) &&
                       identity_matches(identity, &found.status);
    }
    watch_end(view.watch, watch_key(check->result), is_unchanged);
    return is_unchanged;
}

static bool is_scan_wanted(void *context, uint64_t done, uint64_t total)
{
    const struct resolver *resolver = context;
    (void)done;
    (void)total;
    return !resolver->jobs.is_closed;
}

/* A source that was renamed is found by the next pass of the scan, so that is awaited once. */
static bool has_local_source(const struct check *check)
{
    struct resolver *resolver = check->resolver;
    const struct result_facts *facts = result_facts(check->result);
    struct expiring *sourceless = &resolver->memos[MEMO_FRESHNESS];
    const bool was_sought = expiring_get(sourceless, result_key(check->result), NULL).until != 0;
    const bool is_young = time(NULL) - facts->created < YOUNG_SECONDS;
    const struct search_query search = {.discovery = resolver->discovery,
                                        .view = resolver->system,
                                        .may_wait = is_young && !was_sought,
                                        .is_confined = resolver->settings->sources.is_shared,
                                        .hooks = {.context = resolver, .progress = is_scan_wanted}};
    struct companion_request request = {.role = ROLE_DEBUG};
    CLEANUP(binary_close) struct binary source;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    build_id_parse(&request.id, text_of(facts->build_id));
    if (search_find(&search, &request, &source, &outcome) && source.slice.has_dwarf)
        return true;
    expiring_add(sourceless, result_key(check->result), SOURCELESS_SECONDS, (struct span){0});
    return false;
}

static void run_check(void *context)
{
    struct check *check = context;
    check->is_outdated = !inputs_are_unchanged(check) && has_local_source(check);
}

static void destroy_check(void *context)
{
    struct check *check = context;
    result_release(&check->result);
    free(check);
}

/* An identity begins with its device, so that one disk which hangs stops no check on another. */
static _Atomic uint32_t *overdue_checks(struct resolver *resolver, const struct result *result)
{
    enum { HEXADECIMAL = 16 };
    const uint64_t device = strtoull(result_facts(result)->identity, NULL, HEXADECIMAL);
    return &resolver->overdue_checks[device % DEVICE_SLOTS];
}

static bool ask_the_disk(struct resolver *resolver, struct result *result)
{
    struct check *check = malloc(sizeof *check);
    if (!check)
        return false;
    *check = (struct check){.resolver = resolver, .result = result_retain(result)};
    if (!threads_run_within(&resolver->threads, DISK_PATIENCE, overdue_checks(resolver, result),
                            run_check, destroy_check, check))
        return false;
    const bool is_outdated = check->is_outdated;
    destroy_check(check);
    return is_outdated;
}

bool is_outdated(struct resolver *resolver, struct result *result)
{
    if (is_upload(result_facts(result)))
        return false;
    const bool is_unchanged = has_many_inputs(result)
                                  ? watches_hold(resolver->watches, watch_key(result))
                                  : is_unchanged_at_a_glance(resolver, result);
    return !is_unchanged &&
           !expiring_holds(&resolver->memos[MEMO_FRESHNESS], result_key(result), NULL) &&
           ask_the_disk(resolver, result);
}
