#include "fs/tools/batch/filling.h"

#include "convert/base/text.h"
#include "fs/resolve/common/log.h"
#include "fs/tools/batch/batch.h"
#include "fs/tools/batch/packages.h"

#include "fs/tools/batch/progress.h"
#include "fs/tools/printing.h"

struct filling {
    const struct fill_settings *settings;
    struct client client;
    struct batch batch;
    struct progress progress;
    _Atomic size_t withheld; /* from a store that is written to */
};

static json_t *ask(void *context, const struct control_request *request, struct error *error)
{
    struct filling *filling = context;
    json_t *outcome = client_ask(&filling->client, request, NULL, error);
    if (json_object_get(outcome, "withheld"))
        filling->withheld++;
    return outcome;
}

static void print_outcome(const json_t *outcome)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    append_escaped(
        &line,
        text_of(json_text_at(outcome, "build_id")[0] ? json_text_at(outcome, "build_id") : "-"));
    buffer_printf(&line, "  %-7s  ", json_text_at(outcome, "quality"));
    append_escaped(&line, text_of(json_text_at(outcome, "input")));
    if (json_object_get(outcome, "sent_to")) {
        buffer_printf(&line, "  sent to ");
        append_escaped(&line, text_of(json_text_at(outcome, "sent_to")));
    }
    buffer_printf(&line, "\n");
    print_buffer(&line, stdout);
}

static void report(void *context, json_t *line, const struct error *failure)
{
    struct filling *filling = context;
    progress_pause(&filling->progress);
    if (failure)
        print_complaint(failure->message);
    if (filling->settings->json)
        print_json(line);
    else if (!failure && !filling->settings->quiet)
        print_outcome(line);
    progress_count(&filling->progress, !failure);
}

static bool refuse(const char *message)
{
    print_complaint(message);
    return false;
}

static bool fill_all(struct filling *filling)
{
    const size_t count = filling->batch.inputs.count;
    struct error error;
    progress_init(&filling->progress, count, filling->settings->quiet);
    if (filling->client.resolver)
        filling->client.resolver->jobs.progress = progress_hooks(&filling->progress);
    const bool has_run = batch_run(&filling->batch, filling->settings->service, &error);
    progress_deinit(&filling->progress);
    if (!has_run)
        return refuse(error.message);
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
    struct filling filling = {.settings = settings,
                              .batch = {.action = settings->action,
                                        .pin = settings->pin,
                                        .publish = settings->publish,
                                        .context = &filling,
                                        .ask = ask,
                                        .report = report}};
    struct error error;
    CLEANUP(packages_deinit) struct packages packages = {.settings = settings->service};
    for (size_t i = 0; i < count; i++)
        if (settings->action != CONTROL_ADD ||
            !packages_take(&packages, operands[i], &filling.batch.inputs))
            input_list_add(&filling.batch.inputs, operands[i], true, NULL);
    packages_list(&packages, &filling.batch.inputs);
    if (packages.without_id)
        log_line("binaries in the packages that have no build ID, and are left out: %zu",
                 packages.without_id);
    const bool is_done = client_open(&filling.client, settings->service, &error)
                             ? fill_all(&filling)
                             : refuse(error.message);
    client_close(&filling.client);
    input_list_deinit(&filling.batch.inputs);
    return is_done;
}
