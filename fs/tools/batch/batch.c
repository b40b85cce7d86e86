#include "fs/tools/batch/batch.h"

#include "convert/base/text.h"
#include "fs/tools/batch/client.h"
#include "fs/tools/batch/pairing.h"

static json_t *fill_one(const struct batch *batch, enum control_action action,
                        const struct input_item *item, struct error *error)
{
    struct control_request request;
    if (item->fault) {
        *error = *item->fault;
        return NULL;
    }
    if (!request_init(&request, action, item->path, error))
        return NULL;
    request.publishes = batch->publish;
    request.pin = batch->pin;
    const struct input_item *binary = action == CONTROL_ADD ? binary_for(item) : NULL;
    if (binary && !absolute_path(binary->path, request.binary)) {
        error_set_errno(error, "%s", binary->path);
        return NULL;
    }
    format_array(request.origin, "%s", (binary ?: item)->origin ?: "");
    /* In the mount, a slice is named only where a file has several. */
    if (action != CONTROL_WARM || !ends_with(item->path, item->name))
        request.slice = item->slice;
    json_t *outcome = batch->ask(batch->context, &request, error);
    if (!outcome && item->origin && starts_with(error->message, item->path))
        error_reword(error, "%s%s", item->origin, error->message + strlen(item->path));
    return outcome;
}

static void report(const struct batch *batch, const struct input_item *item, json_t *outcome,
                   const struct error *error)
{
    json_auto_t *line = outcome ? json_copy(outcome) : json_of_error(error->kind, error->message);
    json_object_set_new(line, "input", json_of_text(item->origin ?: item->path));
    batch->report(batch->context, line, outcome ? NULL : error);
}

static bool is_full_outcome(const json_t *outcome)
{
    return strcmp(json_text_at(outcome, "quality"), quality_name(QUALITY_FULL)) == 0;
}

/* It reports the file if so. */
static bool is_other_build(const struct batch *batch, const struct input_item *item)
{
    struct error error;
    json_auto_t *outcome = fill_one(batch, CONTROL_COMPARE, item, &error);
    const bool is_other = !outcome && error.kind == ERROR_AMBIGUOUS;
    if (is_other)
        report(batch, item, NULL, &error);
    return is_other;
}

/* An ID's files with DWARF are tried until one gives a full result. The rest share the outcome. */
static void run_task(void *context, size_t index, uint32_t thread)
{
    (void)thread;
    const struct batch *batch = context;
    const struct input_item *first = &batch->inputs.items[index];
    if (first->is_follower)
        return;
    struct error error;
    json_auto_t *outcome = fill_one(batch, batch->action, first, &error);
    report(batch, first, outcome, &error);
    for (const struct input_item *item = first->next; item; item = item->next) {
        if (input_has_dwarf(item) && !is_full_outcome(outcome)) {
            json_decref(outcome);
            outcome = fill_one(batch, CONTROL_ADD, item, &error);
        } else if (outcome && is_other_build(batch, item)) {
            continue;
        }
        struct error shared = error;
        if (!outcome && !input_has_dwarf(item))
            error_prefix(&shared, item->origin ?: item->path);

        report(batch, item, outcome, &shared);
    }
}

bool batch_run(struct batch *batch, const struct service_settings *settings, struct error *error)
{
    const size_t count = batch->inputs.count;
    if (count == 0)
        return fail(error, ERROR_NOT_FOUND, "there is no binary to convert");
    if (batch->action == CONTROL_ADD && !pair_inputs(&batch->inputs))
        return fail_memory(error);
    /* Twice the jobs, so that the next is ready when a download or a write holds one up. */
    struct pool *pool =
        pool_create((uint32_t)MIN(MIN(2 * job_limit(settings), POOL_MAX_THREADS), count));
    if (!pool)
        return fail_memory(error);
    pool_for(pool, 0, count, run_task, batch);
    pool_destroy(pool);
    return true;
}
