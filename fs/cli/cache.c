#include "convert/base/text.h"
#include "convert/report/report_text.h"
#include "fs/cli/command.h"
#include "fs/cli/suggest.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/common/name.h"
#include "fs/tools/batch/filling.h"

#include <time.h>

static const char *const action_names[] = {
    [CONTROL_ADD] = "add",       [CONTROL_LIST] = "list",   [CONTROL_STATS] = "stats",
    [CONTROL_REMOVE] = "remove", [CONTROL_PRUNE] = "prune", [CONTROL_CHECK] = "check"};

static const char *kind_of(const json_t *entry)
{
    if (json_is_true(json_object_get(entry, "small")))
        return "debug";
    if (json_is_true(json_object_get(entry, "pinned")))
        return "pinned";
    return json_is_true(json_object_get(entry, "published")) ? "ID" : "path";
}

static void append_entry(struct buffer *out, const json_t *entry)
{
    CLEANUP(buffer_deinit) struct buffer size = {0};
    const time_t used = (time_t)json_number_at(entry, "used");
    const char *id = json_text_at(entry, "build_id");
    char date[32] = "";
    struct tm parts;
    if (localtime_r(&used, &parts))
        strftime(date, sizeof date, "%F %R", &parts);
    append_size(&size, json_number_at(entry, "size"));
    buffer_printf(out, "%-40s  %-6s  %-7s  %9s  %s  ", id[0] ? id : "-", kind_of(entry),
                  json_text_at(entry, "quality"), buffer_string(&size), date);
    append_escaped(out, text_of(json_text_at(entry, "source")));
    buffer_printf(out, "\n");
}

static void append_stats(struct buffer *out, json_t *stats)
{
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach (stats, key, value) {
        CLEANUP(buffer_deinit) struct buffer text = {0};
        if (json_is_array(value))
            buffer_printf(&text, "%zu", json_array_size(value));
        else if (ends_with(key, "_bytes"))
            append_size(&text, json_number_at(stats, key));
        else if (json_is_integer(value))
            buffer_printf(&text, "%lld", json_integer_value(value));
        else
            buffer_printf(&text, "%s",
                          json_string_value(value)
                              ?: json_is_true(value) ? "yes"
                                                     : "no");
        append_field(out, key, buffer_string(&text));
    }
}

static void print_reply(const struct options *options, enum control_action action, json_t *outcome,
                        json_t *entries)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    size_t index = 0;
    const json_t *entry = NULL;
    if (options->json) {
        if (action == CONTROL_CHECK)
            json_object_set(outcome, "damaged", entries);
        if (options->is_dry_run)
            json_object_set(outcome, "results", entries);
        print_json(action == CONTROL_LIST ? entries : outcome);
        return;
    }
    json_array_foreach (entries, index, entry)
        append_entry(&text, entry);
    append_stats(&text, outcome);
    if (!options->quiet)
        print_buffer(&text, stdout);
}

static enum status complain_of_damage(const char *cache, const json_t *outcome,
                                      const json_t *entries)
{
    struct error error;
    enum status status = STATUS_DONE;
    size_t index = 0;
    const json_t *loss = NULL;
    if (json_object_get(outcome, "set_aside")) {
        error_set(&error, ERROR_DAMAGED, "%s: the cache was damaged, and has been set aside",
                  cache);
        status = complain(error.message);
    }
    json_array_foreach (json_object_get(outcome, "lost"), index, loss) {
        const char *id = json_text_at(loss, "build_id");
        const char *source = json_text_at(loss, "source");
        error_set(&error, ERROR_DAMAGED, "lost %s%s%s; what was uploaded must be added again",
                  id[0] ? id : "results whose IDs are unknown", source[0] ? ", from " : "", source);
        status = complain(error.message);
    }
    if (json_array_size(entries)) {
        error_set(&error, ERROR_DAMAGED, "%zu results were damaged, and have been dropped",
                  json_array_size(entries));
        status = complain(error.message);
    }
    if (json_number_at(outcome, "rescuing")) {
        error_set(&error, ERROR_DAMAGED,
                  "%s: its rescue waits, with %ju results still in the old file. The log says why; "
                  "if the disk is full, free some",
                  cache, (uintmax_t)json_number_at(outcome, "rescuing"));
        status = complain(error.message);
    }
    return status;
}

/* A prune that cannot reach its size says why. */
static void explain_excess(struct client *client, uint64_t size)
{
    CLEANUP(buffer_deinit) struct buffer uploads = {0};
    struct control_request request;
    struct error error;
    request_init(&request, CONTROL_STATS, "", &error);
    json_auto_t *stats = client_ask(client, &request, NULL, &error);
    if (json_number_at(stats, "upload_bytes") <= (size ?: json_number_at(stats, "limit_bytes")))
        return;
    append_size(&uploads, json_number_at(stats, "upload_bytes"));
    log_line("the cache stays larger than that, as uploads take %s. --older-than AGE removes those "
             "that are not pinned",
             buffer_string(&uploads));
}

static enum status ask(struct client *client, const struct options *options,
                       const struct control_request *model, const char *subject)
{
    struct control_request request;
    struct error error;
    json_auto_t *entries = json_array();
    if (!request_init(&request, model->action, subject, &error))
        return complain(error.message);
    request.size = model->size;
    request.age = model->age;
    request.is_dry_run = options->is_dry_run;
    json_auto_t *outcome = client_ask(client, &request, entries, &error);
    if (!outcome)
        return complain(error.message);
    print_reply(options, request.action, outcome, entries);
    if (request.action == CONTROL_CHECK)
        return complain_of_damage(options->service.cache, outcome, entries);
    if (request.action == CONTROL_PRUNE && !request.is_dry_run)
        explain_excess(client, request.size);
    if (!subject[0] || json_number_at(outcome, "removed") ||
        json_number_at(outcome, "would_remove"))
        return STATUS_DONE;
    error_set(&error, ERROR_NOT_FOUND, "%s: the cache has nothing for it%s", subject,
              is_path_subject(request.subject)
                  ? ". A result that is pinned, or that a stripped file shares with its ID, is "
                    "removed by that ID"
                  : "");
    return complain(error.message);
}

static enum status look_after(struct options *options, enum control_action action)
{
    struct service_settings *settings = &options->service;
    struct control_request model = {.action = action, .size = settings->cache_size, .age = -1};
    struct error error;
    if (options->older_than && !parse_age(options->older_than, &model.age)) {
        error_set(&error, ERROR_INVALID,
                  "--older-than needs a number and one of the units s, min, h, d and w, as in 90d, "
                  "not \"%s\"",
                  options->older_than);
        return complain_of_usage(&cache_command, error.message);
    }
    /* No source is needed, and a size says how far to prune, not what the limit is from now on. */
    settings->sources.no_discovery = true;
    settings->cache_size = 0;
    CLEANUP(client_close) struct client client;
    if (!client_open(&client, settings, &error))
        return complain(error.message);
    enum status status =
        options->operands.count == 1 ? ask(&client, options, &model, "") : STATUS_DONE;
    for (size_t i = 1; i < options->operands.count; i++)
        status |= ask(&client, options, &model, options->operands.items[i]);
    return status;
}

static enum status add(struct options *options, size_t count)
{
    const struct fill_settings settings = {&options->service, CONTROL_ADD,   options->pin,
                                           options->publish,  options->json, options->quiet};
    return fill_cache(&settings, options->operands.items + 1, count) ? STATUS_DONE : STATUS_FAILED;
}

static enum status run(struct options *options)
{
    const char *name = options->operands.items[0];
    const size_t count = options->operands.count - 1;
    struct suggestion suggestion = {.word = name};
    enum control_action action = CONTROL_ADD;
    for (; action < COUNT_OF(action_names) && strcmp(action_names[action], name) != 0; action++)
        suggestion_consider(&suggestion, action_names[action]);
    if (action == COUNT_OF(action_names)) {
        char message[ERROR_MESSAGE_SIZE];
        format_array(message,
                     suggestion.best ? "unknown action \"%s\"; did you mean %s?"
                                     : "unknown action \"%s\"%s",
                     name, suggestion.best ?: "");
        return complain_of_usage(&cache_command, message);
    }
    if ((options->pin && action != CONTROL_ADD) || (options->all && action != CONTROL_REMOVE))
        return complain_of_usage(&cache_command, "--pin goes with add, and --all with remove");
    if (options->publish && action != CONTROL_ADD)
        return complain_of_usage(&cache_command, "--publish goes with add");
    if ((options->older_than && action != CONTROL_PRUNE) ||
        (options->is_dry_run && action != CONTROL_PRUNE && action != CONTROL_REMOVE))
        return complain_of_usage(
            &cache_command, "--older-than goes with prune, and --dry-run with prune or remove");
    if (action == CONTROL_ADD)
        return count ? add(options, count)
                     : complain_of_usage(&cache_command, "name the files to add");
    if (action == CONTROL_REMOVE &&
        (options->all == (count != 0) || string_list_contains(&options->operands, "")))
        return complain_of_usage(&cache_command, "give either IDs and paths to remove, or --all");
    if (action != CONTROL_REMOVE && count)
        return complain_of_usage(&cache_command, "there are too many arguments");
    return look_after(options, action);
}

const struct command cache_command = {
    .name = "cache",
    .summary = "publish files under their IDs, and look after the cache",
    .usage = "cache add [--pin] [--publish] FILE... [OPTION]...\n"
             "       gsymfs cache remove [--dry-run] ID|PATH... | --all\n"
             "       gsymfs cache prune [--dry-run] [--older-than AGE]\n"
             "       gsymfs cache list | stats | check",
    .details =
        "  add     convert binaries, debug files, dSYMs, zips or packages; publish each by ID\n"
        "  remove  drop the results of IDs, or of the files at or below paths\n"
        "  list    print each result\n"
        "  stats   print the totals\n"
        "  prune   drop results of paths that are gone, then evict down to --cache-size\n"
        "  check   verify every byte, drop what is damaged, and name what was lost\n\n"
        "What is added is never evicted, unless --publish has sent it to the store.\n"
        "If a mount has the cache, it does the work, with its own sources and options.\n\n"
        "Examples:\n"
        "  gsymfs cache add --pin App.dSYM.zip\n"
        "  gsymfs cache add libc6_*.deb libc6-dbg_*.deb\n"
        "  gsymfs cache add --publish --remote s3://symbols/fleet build/app\n"
        "  gsymfs cache prune --cache-size 1G\n"
        "  gsymfs cache prune --older-than 90d --dry-run\n",
    .groups = FOR_CACHE_COMMAND | FOR_CACHE | FOR_SERVICE | FOR_SOURCES | FOR_OUTPUT | FOR_JSON |
              FOR_QUIET,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
