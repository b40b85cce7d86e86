#include "fs/resolve/ids/stubs.h"

enum { MAX_CANDIDATES = 8 };

bool adds_stubs(const struct query *query, const struct binary *binary)
{
    return binary->slice.has_stubs && !query->resolver->settings->output.no_symbols;
}

bool lacks_stubs(const struct result *result)
{
    const struct result_facts *facts = result_facts(result);
    json_auto_t *report = json_loads(facts->report, 0, NULL);
    const json_t *count = json_object_get(json_object_get(report, "counts"), "stubs");
    return facts->identity[0] && json_integer_value(count) == 0;
}

bool find_binary_with_stubs(const struct query *query, const struct build_id *id,
                            struct binary *out)
{
    const struct view *view = &query->resolver->system;
    struct search_query search = search_for(query, view);
    search.uses_servers = search.may_wait = search.wants_log = false;
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    struct companion_request request = {.role = ROLE_IMAGE, .id = *id};
    for (; request.attempt < MAX_CANDIDATES && search_find(&search, &request, out, &outcome);
         request.attempt++) {
        struct error ignored;
        if (binary_select(view, &(struct slice_selector){.id = *id}, out, &ignored) &&
            adds_stubs(query, out))
            return true;
        binary_close(out);
    }
    return false;
}
