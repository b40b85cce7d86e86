#include "discovery/search/local_job.h"

#include "discovery/files/live.h"

#include <unistd.h>

static bool find_companion(void *context, const struct companion_request *request,
                           struct input_file *file)
{
    struct local_job *local = context;
    struct binary binary;
    if (!search_find(&local->query, request, &binary, &local->outcome))
        return false;
    binary_as_input(&binary, file);
    return true;
}

bool local_job_init(struct local_job *local, struct discovery *discovery, const char *path,
                    char *const *given, struct convert_job *job, struct error *error)
{
    search_outcome_init(&local->outcome);
    const bool is_open =
        is_live_path(path) ? live_open(path, &local->image, error)
                           : binary_open(&discovery->view, path, &job->slice, &local->image, error);
    if (!is_open)
        return fail_in(error, path);
    local->query = (struct search_query){.discovery = discovery,
                                         .view = discovery->view,
                                         .image = &local->image,
                                         .uses_servers = true,
                                         .may_wait = true,
                                         .wants_log = true,
                                         .given = given};
    binary_as_input(&local->image, &local->input);
    job->image = &local->input;
    job->find = find_companion;
    job->find_context = local;
    for (enum input_role role = 0; given && role < ROLE_COUNT; role++) {
        /* A file that turns out not to be needed must still exist. */
        if (given[role] && access(given[role], R_OK) != 0) {
            error_set_errno(error, "%s: refused as the %s file: cannot open", given[role],
                            input_role_name(role));
            error->kind = ERROR_DAMAGED;
            return false;
        }
        job->given_roles |= (uint32_t)(given[role] != NULL) << role;
    }
    return true;
}

void local_job_deinit(struct local_job *local)
{
    binary_close(&local->image);
    search_outcome_deinit(&local->outcome);
}

bool local_job_judge(const struct local_job *local, bool converted, struct error *error)
{
    if (local->outcome.is_given_unusable) {
        *error = local->outcome.failure;
        return false;
    }
    if (!converted)
        search_blame(&local->outcome, error);
    return converted;
}

json_t *local_job_report(const struct local_job *local, const struct report *report)
{
    json_t *json = report_to_json(report);
    const struct search_outcome *search = &local->outcome;
    report_json_warn(json, WARNING_REFUSED_COMPANION, search->mismatches, search->mismatch.message);
    report_json_warn(json, WARNING_FAILED_REQUEST, search->failed_requests,
                     search->failure.message);
    return json;
}
