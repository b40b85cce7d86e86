#include "convert/base/text.h"
#include "convert/report/report_text.h"
#include "fs/cli/filling.h"
#include "fs/cli/suggest.h"
#include "fs/service/resolve/name.h"

#include <time.h>

static const char *const action_names[] = {
    [CONTROL_ADD] = "add",       [CONTROL_LIST] = "list",   [CONTROL_STATS] = "stats",
    [CONTROL_REMOVE] = "remove", [CONTROL_PRUNE] = "prune", [CONTROL_CHECK] = "check"};

static uint64_t number_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void append_entry(struct buffer *out, const json_t *entry)
{
    CLEANUP(buffer_deinit) struct buffer size = {0};
    const time_t used = (time_t)number_at(entry, "used");
    const char *id = json_text_at(entry, "build_id");
    char date[32] = "";
    struct tm parts;
    if (localtime_r(&used, &parts))
        strftime(date, sizeof date, "%F %R", &parts);
    append_size(&size, number_at(entry, "size"));
    buffer_printf(out, "%-40s  %-6s  %-7s  %9s  %s  ", id[0] ? id : "-",
                  json_is_true(json_object_get(entry, "pinned"))      ? "pinned"
                  : json_is_true(json_object_get(entry, "published")) ? "ID"
                                                                      : "path",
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
        if (ends_with(key, "_bytes"))
            append_size(&text, number_at(stats, key));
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
        print_json(action == CONTROL_LIST ? entries : outcome);
        return;
    }
    json_array_foreach (entries, index, entry)
        append_entry(&text, entry);
    append_stats(&text, outcome);
    if (!options->quiet)
        print_buffer(&text, stdout);
}

static enum status ask(struct client *client, const struct options *options,
                       enum control_action action, const char *subject, uint64_t size)
{
    struct control_request request;
    struct error error;
    json_auto_t *entries = json_array();
    if (!request_init(&request, action, subject, &error))
        return complain(error.message);
    request.size = size;
    json_auto_t *outcome = client_ask(client, &request, entries, &error);
    if (!outcome)
        return complain(error.message);
    print_reply(options, action, outcome, entries);
    if (subject[0] && number_at(outcome, "removed") == 0)
        error_set(&error, ERROR_NOT_FOUND, "%s: the cache has nothing for it%s", subject,
                  is_path_subject(request.subject)
                      ? ". A result that is pinned, or that a stripped file shares with its ID, is "
                        "removed by that ID"
                      : "");
    else if (action == CONTROL_CHECK && json_array_size(entries))
        error_set(&error, ERROR_DAMAGED, "%zu results were damaged, and have been dropped",
                  json_array_size(entries));
    else
        return STATUS_DONE;
    return complain(error.message);
}

static enum status look_after(struct options *options, enum control_action action)
{
    struct service_settings *settings = &options->service;
    const uint64_t size = settings->cache_size;
    struct error error;
    /* No source is needed, and a size says how far to prune, not what the limit is from now on. */
    settings->sources.no_discovery = true;
    settings->cache_size = 0;
    CLEANUP(client_close) struct client client;
    if (!client_open(&client, settings, &error))
        return complain(error.message);
    enum status status =
        options->operands.count == 1 ? ask(&client, options, action, "", size) : STATUS_DONE;
    for (size_t i = 1; i < options->operands.count; i++)
        status |= ask(&client, options, action, options->operands.items[i], size);
    return status;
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
    if (action == CONTROL_ADD)
        return count ? fill_cache(options, action, options->operands.items + 1, count)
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
    .usage = "cache add [--pin] [--publish] FILE... [OPTION]...\n       gsymfs cache remove "
             "ID|PATH... | "
             "--all\n       gsymfs cache list | stats | prune | check",
    .details =
        "  add     convert binaries, debug files, dSYMs, zips or packages; publish each by ID\n"
        "  remove  drop the results of IDs, or of the files at or below paths\n"
        "  list    print each result\n"
        "  stats   print the totals\n"
        "  prune   drop results of paths that are gone, then evict down to --cache-size\n"
        "  check   verify every byte, and drop what is damaged\n\n"
        "If a mount has the cache, it does the work, with its own sources and options.\n\n"
        "Examples:\n"
        "  gsymfs cache add --pin App.dSYM.zip\n"
        "  gsymfs cache add libc6_*.deb libc6-dbg_*.deb\n"
        "  gsymfs cache add --publish --remote s3://symbols/fleet build/app\n"
        "  gsymfs cache prune --cache-size 1G\n",
    .groups = FOR_CACHE_COMMAND | FOR_CACHE | FOR_SERVICE | FOR_SOURCES | FOR_OUTPUT | FOR_JSON |
              FOR_QUIET,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
