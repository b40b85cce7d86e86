#include "discovery/search/query.h"

#include "convert/base/text.h"

#define MAX_LOG_SIZE (64 * KIB)

void search_outcome_init(struct search_outcome *outcome)
{
    memset(outcome, 0, offsetof(struct search_outcome, failure));
    outcome->failure.kind = outcome->mismatch.kind = ERROR_NONE;
    outcome->failure.message[0] = outcome->mismatch.message[0] = outcome->debug_file[0] = 0;
}

void search_outcome_deinit(struct search_outcome *outcome)
{
    buffer_deinit(&outcome->log);
}

const char *search_image_path(const struct search_query *query)
{
    return query->image ? query->image->file.path : "";
}

const char *search_dwarf_path(const struct search_query *query,
                              const struct search_outcome *outcome)
{
    return outcome->debug_file[0] ? outcome->debug_file : search_image_path(query);
}

void search_note(const struct search_query *query, struct search_outcome *outcome,
                 const char *subject, const char *result)
{
    struct buffer *log = &outcome->log;
    if (!query->wants_log || log->size >= MAX_LOG_SIZE)
        return;
    append_escaped(log, text_of(subject));
    buffer_printf(log, ": ");
    append_escaped(log, text_of(result));
    buffer_printf(log, log->size + 1 >= MAX_LOG_SIZE ? "\n(and more)\n" : "\n");
}

void search_record_failure(struct search_outcome *outcome, const struct error *error)
{
    if (outcome->failure.kind == ERROR_NONE && error->kind != ERROR_NOT_FOUND)
        outcome->failure = *error;
}

void search_blame(const struct search_outcome *outcome, struct error *error)
{
    if (error->kind == ERROR_NOT_FOUND && outcome->failure.kind != ERROR_NONE)
        error_set(error, outcome->failure.kind, "%s; %s", error->message, outcome->failure.message);
}
