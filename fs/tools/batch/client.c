#include "fs/tools/batch/client.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/common/name.h"
#include "fs/resolve/setup.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

/* In seconds: for another command to end, or a mount to start or stop; and for the last writes. */
#define CACHE_PATIENCE 30.0
#define ENDING_TIME 3600.0
#define QUIET_WAIT 2.0
enum { RETRY_MICROSECONDS = 20000, MAX_TRIES = 3 };

static bool has_own_sources(const struct service_settings *settings)
{
    const struct discovery_settings *sources = &settings->sources;
    const struct convert_options *output = &settings->output;
    return sources->debug_dirs.count || sources->scan_dirs.count ||
           sources->debuginfod_urls.count || sources->remote || output->gsym_version ||
           output->no_dwarf || output->no_symbols || output->no_inline || output->call_sites ||
           output->merged_functions;
}

static bool open_own_resolver(struct client *client, struct error *error)
{
    struct resolver *resolver = resolver_create(client->settings, error);
    if (resolver && resolver_open_cache(resolver, client->owner, NULL, error))
        client->resolver = resolver;
    else
        resolver_destroy(resolver);
    return client->resolver != NULL;
}

static void ask_own_resolver(struct resolver *resolver, const struct control_request *request,
                             struct buffer *reply)
{
    struct caller caller;
    caller_init(&caller, &resolver->surroundings, geteuid(), getegid(), getpid());
    caller_identify(&caller);
    caller.is_this_daemon = false;
    control_handle(resolver, &caller, request, reply);
}

bool client_open(struct client *client, struct service_settings *settings, struct error *error)
{
    *client = (struct client){.settings = settings};
    format_array(client->owner, "a gsymfs command (process %d)", getpid());
    if (!settle_paths(settings, error) || !cache_check_path(settings->cache, error))
        return false;
    log_without_outcomes();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    bool has_told = false;
    for (const double start = clock_seconds();; usleep(RETRY_MICROSECONDS)) {
        if (control_send(settings->cache, NULL, NULL, error)) {
            if (has_own_sources(settings))
                log_line("a mount has this cache, so its sources and options apply, not those "
                         "given here");
            return true;
        }
        if (error->kind == ERROR_NOT_FOUND && open_own_resolver(client, error))
            return true;
        const double waited = clock_seconds() - start;
        if (error->kind != ERROR_BUSY || waited > CACHE_PATIENCE)
            return false;
        if (waited > QUIET_WAIT && !has_told)
            log_line("%s; waiting for up to %.0f s", error->message, CACHE_PATIENCE);
        has_told = waited > QUIET_WAIT;
    }
}

void client_close(struct client *client)
{
    if (client->resolver && resolver_stop(client->resolver, clock_seconds() + ENDING_TIME))
        resolver_destroy(client->resolver);
}

static void take_error(const json_t *failure, struct error *error)
{
    enum error_kind kind = ERROR_KIND_COUNT - 1;
    while (kind > ERROR_NOT_FOUND &&
           strcmp(error_kind_name(kind), json_text_at(failure, "kind")) != 0)
        kind--;
    error_set(error, kind, "%s", json_text_at(failure, "message"));
}

/* One vain wait is enough, however many requests are still to be made. */
static bool await_next_server(struct client *client)
{
    struct error ignored;
    for (const double start = clock_seconds();; usleep(RETRY_MICROSECONDS)) {
        if (control_send(client->settings->cache, NULL, NULL, &ignored))
            return true;
        if (client->has_lost_mount || clock_seconds() - start > QUIET_WAIT) {
            client->has_lost_mount = true;
            return false;
        }
    }
}

/* Any request may be repeated, so one that meets a restart goes to the next server. */
static bool ask_mount(struct client *client, const struct control_request *request,
                      struct buffer *reply, struct error *error)
{
    for (uint32_t tries = 1;; tries++) {
        reply->size = 0;
        const bool is_sent = control_send(client->settings->cache, request, reply, error);
        if (is_sent && reply->size) {
            client->has_lost_mount = false;
            return true;
        }
        if (tries == MAX_TRIES || !await_next_server(client))
            return is_sent;
    }
}

json_t *client_ask(struct client *client, const struct control_request *request, json_t *entries,
                   struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer reply = {0};
    if (client->resolver) {
        ask_own_resolver(client->resolver, request, &reply);
    } else if (!ask_mount(client, request, &reply, error)) {
        return NULL;
    }
    error_set(error, ERROR_SYSTEM, "%s: the mount ended before it answered",
              client->settings->cache);
    for (const char *line = buffer_string(&reply), *end; (end = strchr(line, '\n'));
         line = end + 1) {
        json_auto_t *json = json_loadb(line, (size_t)(end - line), 0, NULL);
        json_t *outcome = json_object_get(json, "outcome");
        if (json_object_get(outcome, "error"))
            take_error(json_object_get(outcome, "error"), error);
        else if (outcome)
            return json_incref(outcome);
        else if (entries)
            json_array_append(entries, json);
    }
    return NULL;
}

bool request_init(struct control_request *request, enum control_action action, const char *subject,
                  struct error *error)
{
    memset(request, 0, sizeof *request);
    request->version = CONTROL_VERSION;
    request->action = action;
    if (!subject[0])
        return true;
    const struct name name = name_parse(path_basename(subject));
    const bool is_id =
        action != CONTROL_ADD && action != CONTROL_COMPARE && name.id.size &&
        (name.form == FORM_GSYM ||
         (name.form == FORM_PLAIN && !strchr(subject, '/') && access(subject, F_OK) != 0));
    if (is_id)
        return format_array(request->subject, "%s", build_id_format(&name.id).digits);
    return absolute_path(subject, request->subject) || fail_errno(error, "%s", subject);
}
