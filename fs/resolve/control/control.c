#include "fs/resolve/control/control.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/ids/upload.h"
#include "fs/resolve/resolve.h"
#include "fs/resolve/results/survey.h"
#include "fs/resolve/setup.h"
#include "fs/resolve/visits.h"

#include <time.h>
#include <unistd.h>

static void append_json(struct buffer *reply, json_t *json)
{
    CLEANUP(free_string) char *text = json_dumps(json, JSON_COMPACT);
    buffer_printf(reply, "%s\n", text ?: "{}");
    json_decref(json);
}

static json_t *json_of_facts(const struct result_facts *facts)
{
    return json_pack("{so so so ss sI sI}", "build_id", json_of_text(facts->build_id), "source",
                     json_of_text(facts->source), "options", json_of_text(facts->options),
                     "quality", quality_name(facts->quality), "size", (json_int_t)facts->size,
                     "created", (json_int_t)facts->created);
}

static void append_entry(void *reply, const struct cache_entry *entry)
{
    json_t *json = json_of_facts(&entry->facts);
    json_object_update_new(json, json_pack("{sI sb sb sb}", "used", (json_int_t)entry->used,
                                           "published", entry->is_published, "pinned",
                                           entry->is_pinned, "upload", entry->is_upload));
    if (starts_with(entry->facts.identity, SMALL_IDENTITY))
        json_object_set_new(json, "small", json_true());
    append_json(reply, json);
}

/* An ID, or a path on this machine as the mount names it. */
static bool name_in_mount(const struct resolver *resolver, const struct control_request *request,
                          char subject[PATH_MAX], struct error *error)
{
    const char *root = is_path_subject(request->subject) ? resolver->paths.prefix : NULL;
    if (root && !path_is_within(request->subject, root))
        return fail(error, ERROR_NOT_FOUND, "%s: it is outside the mount's --root, %s",
                    request->subject, root);
    format_into(subject, PATH_MAX, "%s%s%s", request->subject + strlen(root ?: ""),
                request->slice.arch[0] ? "." : "", request->slice.arch);
    return true;
}

static bool warm(struct query query, const struct control_request *request, struct answer *answer)
{
    char subject[PATH_MAX];
    query.subject = subject;
    query.slice = (struct slice_selector){0};
    if (!name_in_mount(query.resolver, request, subject, &answer->error))
        return false;
    if (!resolve(&query, answer) || !answer->result)
        return false;
    if (!is_path_subject(subject) && !fleet_upload(&query, answer))
        return fail_in(&answer->error, subject);
    return cache_await(answer->result, &answer->error) || fail_in(&answer->error, subject);
}

static bool add(const struct query *query, const struct control_request *request,
                struct answer *answer)
{
    if (request->action == CONTROL_COMPARE)
        return compare_upload(query, &answer->error);
    if (request->publishes && !query->resolver->discovery->remote.is_configured)
        return fail(&answer->error, ERROR_NOT_FOUND,
                    "%s: there is no store to publish to: give --remote, to the mount if one has "
                    "this cache",
                    request->subject);
    if (request->publishes && query->posted_in)
        return relay_upload(query, answer);
    if (!add_upload(query, request->pin, answer))
        return false;
    if (!request->publishes)
        return true;
    if (!fleet_publish(query->resolver, answer->result, &answer->error))
        return fail_in(&answer->error, request->subject);
    cache_note_shared(answer->result);
    return true;
}

static json_t *describe_made(const struct resolver *resolver, const struct control_request *request,
                             const struct result *result)
{
    json_t *outcome = json_of_facts(result_facts(result));
    if (request->publishes)
        json_object_set_new(outcome, "sent_to",
                            json_of_text(resolver->discovery->remote.server.label));
    else if (resolver->settings->remote_write &&
             (is_path_subject(request->subject) || fleet_withholds(resolver, result)))
        json_object_set_new(outcome, "withheld", json_true());
    return outcome;
}

json_t *control_make(struct resolver *resolver, const struct caller *caller,
                     const struct control_request *request, const char *posted_in,
                     struct error *error)
{
    CLEANUP(answer_deinit) struct answer answer;
    struct job job = {.uid = caller->credentials.uid,
                      .subject = request->subject,
                      .is_public = !is_path_subject(request->subject)};
    const struct query query = {.resolver = resolver,
                                .subject = request->subject,
                                .origin = request->origin[0] ? request->origin : NULL,
                                .binary = request->binary[0] ? request->binary : NULL,
                                .posted_in = posted_in,
                                .slice = request->slice,
                                .goal = GOAL_CONVERT,
                                .offset_effort = OFFSETS_AFTER_SCAN,
                                .awaits_settling = request->publishes && !posted_in,
                                .caller = caller,
                                .job = &job};
    answer_init(&answer);
    job_begin(&resolver->jobs, &job);
    const bool is_made = request->action == CONTROL_WARM ? warm(query, request, &answer)
                                                         : add(&query, request, &answer);
    job_end(&job);
    if (!is_made) {
        *error = answer.error;
        return NULL;
    }
    if (!answer.result)
        return json_object();
    cache_touch(answer.result);
    return describe_made(resolver, request, answer.result);
}

static json_t *count_cache(const struct resolver *resolver)
{
    const struct cache_stats stats = cache_stats(resolver->cache);
    return json_pack("{so sI sI sI sI sI sI sI sI sI sb}", "cache",
                     json_of_text(resolver->settings->cache), "results", (json_int_t)stats.results,
                     "ids", (json_int_t)stats.ids, "pinned", (json_int_t)stats.pinned, "uploads",
                     (json_int_t)stats.uploads, "rescuing", (json_int_t)stats.rescuing,
                     "result_bytes", (json_int_t)stats.result_bytes, "upload_bytes",
                     (json_int_t)stats.upload_bytes, "file_bytes", (json_int_t)stats.file_bytes,
                     "limit_bytes", (json_int_t)stats.size_limit, "writable", stats.is_writable);
}

static void log_removal(void *context, const struct cache_entry *entry)
{
    (void)context;
    if (entry->is_upload)
        log_outcome("removed the upload %s, from %s", entry->facts.build_id, entry->facts.source);
}

static bool prune(struct resolver *resolver, const struct control_request *request,
                  struct cache_removal *removal, struct error *error)
{
    const int64_t used_until = request->age < 0 ? INT64_MIN : time(NULL) - (int64_t)request->age;
    survey_now(resolver);
    return cache_prune(resolver->cache, request->size, used_until, removal, error);
}

static json_t *remove_or_prune(struct resolver *resolver, const struct control_request *request,
                               struct buffer *reply, struct error *error)
{
    const char *subject = request->subject;
    const char *path = is_path_subject(subject) ? subject : NULL;
    struct cache_removal removal = {
        .is_dry_run = request->is_dry_run, request->is_dry_run ? append_entry : log_removal, reply};
    if (!request->is_dry_run) {
        expiring_clear(&resolver->memos[MEMO_PRODUCE]);
        expiring_clear(&resolver->memos[MEMO_RECORD]);
    }
    const bool is_done = request->action == CONTROL_PRUNE
                             ? prune(resolver, request, &removal, error)
                             : cache_remove(resolver->cache, subject[0] && !path ? subject : NULL,
                                            path, &removal, error);
    return is_done ? json_pack("{sI}", request->is_dry_run ? "would_remove" : "removed",
                               (json_int_t)removal.count)
                   : NULL;
}

struct findings {
    struct buffer *reply;
    json_t *lost;
};

static void append_damaged(void *context, const struct cache_entry *entry)
{
    append_entry(((struct findings *)context)->reply, entry);
}

static void append_lost(void *context, const char *build_id, const char *source)
{
    json_array_append_new(
        ((struct findings *)context)->lost,
        json_pack("{so so}", "build_id", json_of_text(build_id), "source", json_of_text(source)));
}

/* The outcome of a sound cache has only the count. */
static json_t *check(struct cache *cache, struct buffer *reply, struct error *error)
{
    json_auto_t *lost = json_array();
    struct cache_check found = {
        .visit_damaged = append_damaged, append_lost, &(struct findings){reply, lost}};
    if (!cache_check(cache, &found, error))
        return NULL;
    json_t *outcome = json_pack("{sI}", "checked", (json_int_t)found.count);
    if (json_array_size(lost))
        json_object_set(outcome, "lost", lost);
    if (found.waiting)
        json_object_set_new(outcome, "rescuing", json_integer((json_int_t)found.waiting));
    if (found.was_set_aside)
        json_object_set_new(outcome, "set_aside", json_true());
    return outcome;
}

static json_t *carry_out(struct resolver *resolver, const struct caller *caller,
                         const struct control_request *request, struct buffer *reply,
                         struct error *error)
{
    enum { FLUSH_SECONDS = 30 };
    struct cache *cache = resolver->cache;
    resolver_take_inbox(resolver);
    switch (request->action) {
    case CONTROL_WARM:
    case CONTROL_ADD:
    case CONTROL_COMPARE:

        return control_make(resolver, caller, request, NULL, error);

    case CONTROL_LIST:
        return cache_list(cache, append_entry, reply, error) ? json_object() : NULL;
    case CONTROL_STATS:
        cache_flush(cache, clock_seconds() + FLUSH_SECONDS);
        return count_cache(resolver);
    case CONTROL_REMOVE:
    case CONTROL_PRUNE:
        return remove_or_prune(resolver, request, reply, error);
    default:
        return check(cache, reply, error);
    }
}

/* So that what a command has changed shows in the mount once it returns. */
static void await_listed_entries(const struct resolver *resolver)
{
    enum { MICROSECONDS = 1000000 };
    const double seconds = resolver->listed_until - clock_seconds();
    if (seconds > 0)
        usleep((useconds_t)(seconds * MICROSECONDS));
}

void control_handle(struct resolver *resolver, const struct caller *caller,
                    const struct control_request *request, struct buffer *reply)
{
    struct error error = {.kind = ERROR_SYSTEM};
    json_t *outcome = NULL;
    if (request->version != CONTROL_VERSION || request->action >= CONTROL_ACTION_COUNT ||
        request->slice.id.size > BUILD_ID_MAX_SIZE)
        error_set(&error, ERROR_BUSY,
                  "the mount runs another release of gsymfs; run `gsymfs restart`");
    else
        outcome = carry_out(resolver, caller, request, reply, &error);
    await_listed_entries(resolver);
    outcome = outcome ?: json_of_error(error.kind, error.message);
    append_json(reply, json_pack("{so}", "outcome", outcome));
}
