/* The way in to the service, and what it gives back. */
#include "convert/base/text.h"
#include "fs/service/common/log.h"
#include "fs/service/resolve/job.h"

void answer_init(struct answer *answer)
{
    memset(answer, 0, offsetof(struct answer, source));
    answer->source[0] = answer->link[0] = answer->error.message[0] = 0;
    answer->log = (struct buffer){0};
    answer->error.kind = ERROR_NONE;
}

void answer_deinit(struct answer *answer)
{
    result_release(&answer->result);
    buffer_deinit(&answer->log);
}

void answer_take(struct answer *answer, struct result *result)
{
    result_release(&answer->result);
    answer->result = result;
    if (!result)
        return;
    const struct result_facts *facts = result_facts(result);
    answer->quality = facts->quality;
    if (answer->id.size == 0 && !build_id_parse(&answer->id, text_of(facts->build_id)))
        answer->id.size = 0;
    format_array(answer->source, "%s", facts->source);
}

void answer_log_failure(struct service *service, const char *subject, struct answer *answer)
{
    if (answer->is_logged || service->is_stopping)
        return;
    answer->is_logged = true;
    service->counters.failures[answer->error.kind]++;
    log_outcome("%s: failed: %s", subject, answer->error.message);
}

static bool resolve_digits(struct service *service, uint32_t uid, const char *subject,
                           enum goal goal, struct answer *answer)
{
    struct id_query query = {0};
    CLEANUP(job_deinit) struct job job;
    job_init(&job, service, subject, goal, uid, &service->system);
    const bool is_found = build_id_parse(&query.id, text_of(subject))
                              ? resolve_id(&job, &query, answer)
                              : fail(&answer->error, ERROR_NOT_FOUND, "%s: not an ID", subject);
    answer->log = job.search.log;
    job.search.log = (struct buffer){0};
    return is_found;
}

bool service_resolve(struct service *service, struct caller *caller, const char *subject,
                     enum goal goal, struct answer *answer)
{
    answer_init(answer);
    if (is_path_subject(subject)
            ? resolve_path(service, caller, subject, goal, answer)
            : resolve_digits(service, caller->credentials.uid, subject, goal, answer))
        return true;
    result_release(&answer->result);
    if (goal != GOAL_PEEK && answer->error.kind != ERROR_NOT_FOUND &&
        answer->error.kind != ERROR_DENIED)
        answer_log_failure(service, subject, answer);
    return false;
}
