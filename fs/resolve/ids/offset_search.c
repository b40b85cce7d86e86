#include "fs/resolve/ids/offset_search.h"

#include "fs/resolve/fleet/fetch.h"
#include "fs/resolve/results/facts.h"
#include "fs/resolve/results/offsets.h"

enum { MAX_CANDIDATES = 64 };

static void learn_from_file(struct resolver *resolver, const struct build_id *id,
                            struct result *result, struct binary *file)
{
    struct error ignored;
    if (file->is_download)
        downloads_drop(resolver->discovery->downloads, file->identity);
    else if (!binary_select(&resolver->system, &(struct slice_selector){.id = *id}, file, &ignored))
        return;
    json_auto_t *facts = facts_of_binary(file);
    offsets_learn(resolver, result, facts);
}

/* True once the offsets are known. */
static bool try_files(const struct query *query, const struct build_id *id, struct result *result,
                      bool uses_servers)
{
    struct resolver *resolver = query->resolver;
    struct search_query search = search_for(query, &resolver->system);
    search.uses_servers = uses_servers;
    search.may_wait = query->offset_effort != OFFSETS_AT_HAND;
    search.has_fallback = true;
    search.wants_log = false;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    outcome.has_waited_for_scan = uses_servers;
    struct companion_request request = {.role = ROLE_IMAGE, .id = *id};
    for (bool is_last = false; !is_last; request.attempt++) {
        CLEANUP(binary_close) struct binary file;
        if (!search_find(&search, &request, &file, &outcome))
            return false;
        learn_from_file(resolver, id, result, &file);
        if (!offsets_are_lacking(resolver, result))
            return true;
        is_last = file.is_download || request.attempt == MAX_CANDIDATES;
    }
    return false;
}

void seek_offsets(const struct query *query, const struct build_id *id, struct result *result)
{
    struct resolver *resolver = query->resolver;
    if (!offsets_are_lacking(resolver, result) || try_files(query, id, result, false) ||
        query->offset_effort != OFFSETS_ANYWHERE)
        return;
    json_auto_t *stored = fleet_fetch_facts(query, id, result_facts(result)->revision);
    offsets_learn(resolver, result, stored);
    if (offsets_are_lacking(resolver, result))
        try_files(query, id, result, true);
}
