#include "fs/tools/batch/filling.h"

#include "convert/base/text.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/common/name.h"
#include "fs/tools/batch/packages.h"
#include "fs/tools/batch/pairing.h"
#include "fs/tools/batch/progress.h"
#include "fs/tools/printing.h"

struct filling {
    const struct fill_settings *settings;
    struct client client;
    input_list inputs;
    struct progress progress;
    _Atomic size_t withheld; /* from a store that is written to */
};

static json_t *fill_one(struct filling *filling, enum control_action action,
                        const struct input_item *item, struct error *error)
{
    struct control_request request;
    if (item->fault) {
        *error = *item->fault;
        return NULL;
    }
    if (!request_init(&request, action, item->path, error))
        return NULL;
    request.publishes = filling->settings->publish;
    request.pin = filling->settings->pin;
    const struct input_item *binary = action == CONTROL_ADD ? binary_for(item) : NULL;
    if (binary && !absolute_path(binary->path, request.binary)) {
        error_set_errno(error, "%s", binary->path);
        return NULL;
    }
    format_array(request.origin, "%s", (binary ?: item)->origin ?: "");
    /* In the mount, a slice is named only where a file has several. */
    if (action != CONTROL_WARM || !ends_with(item->path, item->name))
        request.slice = item->slice;
    json_t *outcome = client_ask(&filling->client, &request, NULL, error);
    if (!outcome && item->origin && starts_with(error->message, item->path))
        error_reword(error, "%s%s", item->origin, error->message + strlen(item->path));
    if (json_object_get(outcome, "withheld"))
        filling->withheld++;
    return outcome;
}

static void print_outcome(const struct fill_settings *settings, const struct input_item *item,
                          json_t *outcome)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    if (settings->json) {
        json_object_set_new(outcome, "input", json_of_text(item->origin ?: item->path));
        print_json(outcome);
        return;
    }
    append_escaped(
        &line,
        text_of(json_text_at(outcome, "build_id")[0] ? json_text_at(outcome, "build_id") : "-"));
    buffer_printf(&line, "  %-7s  ", json_text_at(outcome, "quality"));
    append_escaped(&line, text_of(item->origin ?: item->path));
    if (json_object_get(outcome, "sent_to")) {
        buffer_printf(&line, "  sent to ");
        append_escaped(&line, text_of(json_text_at(outcome, "sent_to")));
    }
    buffer_printf(&line, "\n");
    if (!settings->quiet)
        print_buffer(&line, stdout);
}

static void report(struct filling *filling, const struct input_item *item, json_t *outcome,
                   const struct error *error)
{
    progress_pause(&filling->progress);
    if (outcome) {
        print_outcome(filling->settings, item, outcome);
    } else {
        json_auto_t *failure =
            json_pack("{s{ss so}}", "error", "kind", error_kind_name(error->kind), "message",
                      json_of_text(error->message));
        print_complaint(error->message);
        if (filling->settings->json)
            print_outcome(filling->settings, item, failure);
    }
    progress_count(&filling->progress, outcome != NULL);
}

static bool is_full_outcome(const json_t *outcome)
{
    return strcmp(json_text_at(outcome, "quality"), quality_name(QUALITY_FULL)) == 0;
}

/* It reports the file if so. */
static bool is_other_build(struct filling *filling, const struct input_item *item)
{
    struct error error;
    json_auto_t *outcome = fill_one(filling, CONTROL_COMPARE, item, &error);
    const bool is_other = !outcome && error.kind == ERROR_AMBIGUOUS;
    if (is_other)
        report(filling, item, NULL, &error);
    return is_other;
}

/* An ID's files with DWARF are tried until one gives a full result. The rest share the outcome. */
static void run_task(void *context, size_t index, uint32_t thread)
{
    (void)thread;
    struct filling *filling = context;
    const struct input_item *first = &filling->inputs.items[index];
    if (first->is_follower)
        return;
    struct error error;
    json_auto_t *outcome = fill_one(filling, filling->settings->action, first, &error);
    report(filling, first, outcome, &error);
    for (const struct input_item *item = first->next; item; item = item->next) {
        if (input_has_dwarf(item) && !is_full_outcome(outcome)) {
            json_decref(outcome);
            outcome = fill_one(filling, CONTROL_ADD, item, &error);
        } else if (outcome && is_other_build(filling, item)) {
            continue;
        }
        struct error shared = error;
        if (!outcome && !input_has_dwarf(item))
            error_prefix(&shared, item->origin ?: item->path);

        report(filling, item, outcome, &shared);
    }
}

static bool refuse(const char *message)
{
    print_complaint(message);
    return false;
}

static bool fill_all(struct filling *filling)
{
    const size_t count = filling->inputs.count;
    if (count == 0)
        return refuse("there is no binary to convert");
    if (filling->settings->action == CONTROL_ADD && !pair_inputs(&filling->inputs))
        return refuse("out of memory");
    /* Twice the jobs, so that the next is ready when a download or a write holds one up. */
    struct pool *pool = pool_create(
        (uint32_t)MIN(MIN(2 * job_limit(filling->settings->service), POOL_MAX_THREADS), count));
    if (!pool)
        return refuse("out of memory");
    progress_init(&filling->progress, count, filling->settings->quiet);
    if (filling->client.resolver)
        filling->client.resolver->jobs.progress = progress_hooks(&filling->progress);
    pool_for(pool, 0, count, run_task, filling);
    progress_deinit(&filling->progress);
    pool_destroy(pool);
    const size_t failed = filling->progress.failed;
    if (count > 1 && (failed || !filling->settings->quiet))
        fprintf(stderr, "%zu %s, %zu failed\n", count - failed,
                filling->settings->publish ? "published" : "cached", failed);
    if (filling->withheld)
        log_line(
            "results not sent to the store: %zu. --remote-write sends only the full results of IDs "
            "that are found in a source; to send a file's, use `gsymfs cache add --publish`",
            (size_t)filling->withheld);
    return failed == 0;
}

bool fill_cache(const struct fill_settings *settings, char *const *operands, size_t count)
{
    struct filling filling = {.settings = settings};
    struct error error;
    CLEANUP(packages_deinit) struct packages packages = {.settings = settings->service};
    for (size_t i = 0; i < count; i++)
        if (settings->action != CONTROL_ADD ||
            !packages_take(&packages, operands[i], &filling.inputs))
            input_list_add(&filling.inputs, operands[i], true, NULL);
    packages_list(&packages, &filling.inputs);
    if (packages.without_id)
        log_line("binaries in the packages that have no build ID, and are left out: %zu",
                 packages.without_id);
    const bool is_done = client_open(&filling.client, settings->service, &error)
                             ? fill_all(&filling)
                             : refuse(error.message);
    client_close(&filling.client);
    input_list_deinit(&filling.inputs);
    return is_done;
}
