#include "fs/resolve/resolve.h"

#include "fs/resolve/ids/by_id.h"
#include "fs/resolve/ids/rivals.h"
#include "fs/resolve/paths/by_path.h"
#include "fs/resolve/results/small.h"

static bool resolve_digits(const struct query *query, struct answer *answer)
{
    struct build_id id;
    if (!build_id_parse(&id, text_of(query->subject)))
        return fail(&answer->error, ERROR_NOT_FOUND, "%s: not an ID", query->subject);
    CLEANUP(search_outcome_deinit) struct search_outcome outcome;
    search_outcome_init(&outcome);
    const bool is_found = resolve_id(query, &id, NULL, &outcome, answer);
    answer_take_log(answer, &outcome);
    if (!is_found || !answer->result)
        return is_found;
    if (!query->wants_tables && !check_rivals(query, answer))
        return false;
    if (query->wants_image || query->goal == GOAL_CONVERT)
        describe_id(query, answer, false);
    return true;
}

bool resolve(const struct query *query, struct answer *answer)
{
    answer_init(answer);
    const bool is_found = is_path_subject(query->subject) ? resolve_path(query, answer)
                                                          : resolve_digits(query, answer);
    if (is_found &&
        (!query->wants_small || !answer->result || answer_with_small_file(query, answer)))
        return true;
    result_release(&answer->result);
    const bool is_miss =
        answer->error.kind == ERROR_NOT_FOUND || answer->error.kind == ERROR_DENIED;
    if (query->goal != GOAL_PEEK && !is_miss)
        answer_log_failure(query, answer);
    return false;
}

bool peek(struct resolver *resolver, struct caller *caller, const char *subject, bool wants_small,
          struct answer *answer)
{
    const struct query query = {.resolver = resolver,
                                .subject = subject,
                                .goal = GOAL_PEEK,
                                .caller = caller,
                                .wants_small = wants_small};
    if (is_path_subject(subject))
        caller_identify(caller);
    return resolve(&query, answer);
}
