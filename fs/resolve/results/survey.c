#include "fs/resolve/results/survey.h"

/* In seconds. */
#define SURVEY_PATIENCE 0.1

/* `source` is the file's path for the daemon. The one in the identity may be under another root. */
bool result_has_source(void *context, const char *identity, const char *source)
{
    const struct resolver *resolver = context;
    /* A download can be had again, and an upload has no identity. */
    if (!identity_path(identity))
        return identity[0] != 0;
    CLEANUP(found_close) struct found found;
    struct error error;
    if (!view_find(&resolver->system, source, &found, &error))
        return error.kind != ERROR_NOT_FOUND;
    return identity_matches(identity, &found.status);
}

void survey_now(struct resolver *resolver)
{
    cache_survey(resolver->cache, result_has_source, resolver);
}

static void run_survey(void *resolver)
{
    survey_now(resolver);
}

void survey_before_storing(struct resolver *resolver, uint64_t bytes)
{
    if (cache_wants_survey(resolver->cache, bytes))
        threads_run_within(&resolver->threads, SURVEY_PATIENCE, &resolver->overdue_surveys,
                           run_survey, NULL, resolver);
}
