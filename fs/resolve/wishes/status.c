#include "fs/resolve/wishes/status.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/report/report_text.h"
#include "fs/resolve/common/discretion.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define NO_USER UINT32_MAX

enum { MAX_JOBS_SHOWN = 100 };

static void add_field(struct buffer *out, const char *name, const char *format, ...) PRINTF_LIKE(3);

static void add_field(struct buffer *out, const char *name, const char *format, ...)
{
    char value[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    append_field(out, name, value);
}

static void add_size(struct buffer *out, const char *name, uint64_t bytes)
{
    CLEANUP(buffer_deinit) struct buffer value = {0};
    append_size(&value, bytes);
    append_field(out, name, buffer_string(&value));
}

static void describe_server(struct buffer *out, const char *kind, struct server *server)
{
    const struct server_health health = server_health(server);
    const double rest = health.retry_at - clock_seconds();
    char state[2 * ERROR_MESSAGE_SIZE] = "ready";
    if (rest > 0)
        format_array(state, "backed off for %.0f s more (%s)", rest, health.cause.message);
    else if (server->requests)
        format_array(state, "answering %u requests", (uint32_t)server->requests);
    add_field(out, kind, "%s: %s; %" PRIu64 " hits, %" PRIu64 " misses, %" PRIu64 " failures",
              server->label, state, health.replies[REPLY_HIT], health.replies[REPLY_MISS],
              health.replies[REPLY_FAILURE] + health.replies[REPLY_SILENCE]);
}

static void describe_settings(const struct resolver *resolver, struct buffer *out)
{
    const struct service_settings *settings = resolver->settings;
    struct discovery *discovery = resolver->discovery;
    add_field(out, "version", GSYMFS_VERSION " (converter revision %d)", CONVERTER_REVISION);
    add_field(out, "server process", "%d", getpid());
    add_field(out, "restarts", "%" PRIu64, settings->restarts);
    add_field(out, "running for", "%.0f s", clock_seconds() - resolver->started);
    add_field(out, "output", "%s", resolver->options);
    const char *paths = settings->no_paths ? "not served" : settings->root;
    add_field(out, "paths", "%s%s", paths ?: "/", settings->hide_paths ? " (not listed)" : "");
    add_field(out, "other users", "%s", settings->sources.is_shared ? "allowed" : "not allowed");
    add_field(out, "exact size", "%s", settings->exact_size ? "yes" : "no");
    add_field(out, "max wait", "%g s", settings->max_wait);
    add_field(out, "miss TTL", "%g s", settings->sources.miss_ttl);
    add_size(out, "worker memory", resolver->budget.memory);
    VECTOR_EACH (folder, &discovery->debug_dirs)
        append_field(out, "debug dir", *folder);
    VECTOR_EACH (folder, &discovery->scan_dirs)
        append_field(out, "scan", *folder);
    if (discovery->scan) {
        const struct scan_state scan = scan_state(discovery->scan);
        add_field(out, "scanned", "%" PRIu64 " entries, %" PRIu64 " passes, the last in %.3f s",
                  scan.entries, scan.passes, scan.seconds);
    }
    VECTOR_EACH (server, &discovery->debuginfod.servers)
        describe_server(out, "debuginfod", server);
    if (discovery->debuginfod.servers.count == 0)
        append_field(out, "debuginfod", "none");
    if (discovery->remote.is_configured)
        describe_server(out, settings->remote_write ? "remote (written)" : "remote",
                        &discovery->remote.server);
    const struct remote_notes notes = remote_notes(&discovery->remote);
    if (notes.keys[0])
        append_field(out, "remote keys", notes.keys);
    if (notes.refusal[0])
        append_field(out, "remote refusal", notes.refusal);
}

static uint32_t queued_jobs(const struct resolver *resolver)
{
    return resolver->budget.counts[SHARE_QUEUED] + resolver->jobs.put_off;
}

struct job_list {
    struct buffer *out;
    uint32_t uid;
    bool sees_all;
    uint32_t shown;
};

static void describe_job(void *context, const struct job *job)
{
    struct job_list *list = context;
    const bool may_see = job->is_public || list->sees_all || job->uid == list->uid;
    if (list->shown++ < MAX_JOBS_SHOWN)
        add_field(list->out, "job", "%s: %s, %.1f s, %u waiting",
                  may_see ? job->subject : "(another user's)", job_activity(job),
                  clock_seconds() - job->since, job->waiter_count);
}

static void describe_jobs(struct resolver *resolver, const struct caller *caller,
                          struct buffer *out)
{
    const struct credentials *credentials = &caller->credentials;
    /* A container's root is not this machine's, and has no capabilities here. */
    struct job_list list = {.out = out,
                            .uid = caller->process ? credentials->uid : NO_USER,
                            .sees_all = credentials->uid == 0 && credentials->capabilities};
    add_field(out, "jobs", "%u running, %u queued, at most %u at a time",
              (uint32_t)resolver->budget.counts[SHARE_RUNNING], queued_jobs(resolver),
              resolver->budget.slots);
    jobs_visit(&resolver->jobs, describe_job, &list);
}

static void describe_uploads(const struct cache_stats *stats, struct buffer *out)
{
    CLEANUP(buffer_deinit) struct buffer size = {0};
    append_size(&size, stats->upload_bytes);
    add_field(out, "uploads", "%" PRIu64 ", which take %s, %.0f%% of the limit", stats->uploads,
              buffer_string(&size),
              100.0 * (double)stats->upload_bytes / (double)stats->size_limit);
    if (stats->rescuing)
        add_field(out, "rescue", "%" PRIu64 " results are still read from the old file",
                  stats->rescuing);
}

void describe_status(struct resolver *resolver, const struct caller *caller, struct buffer *out)
{
    const struct cache_stats stats = cache_stats(resolver->cache);
    const struct counters *counters = &resolver->counters;
    describe_settings(resolver, out);
    buffer_printf(out, "\n");
    add_field(out, "cache", "%s%s", resolver->settings->cache,
              stats.is_writable ? "" : " (cannot be written)");
    add_size(out, "cache size", stats.file_bytes);
    add_size(out, "cache limit", stats.size_limit);
    add_field(out, "results", "%" PRIu64 " (%" PRIu64 " IDs, %" PRIu64 " pinned)", stats.results,
              stats.ids, stats.pinned);
    describe_uploads(&stats, out);
    add_field(out, "opens", "%" PRIu64 " from the cache, %" PRIu64 " after a wait", counters->hits,
              counters->misses);
    add_field(out, "conversions", "%" PRIu64, counters->conversions);
    buffer_printf(out, "\n");
    describe_jobs(resolver, caller, out);
}

void add_metric_heading(struct buffer *out, const char *name, const char *help)
{
    buffer_printf(out, "# HELP gsymfs_%s %s\n# TYPE gsymfs_%s %s\n", name, help, name,
                  ends_with(name, "_total") ? "counter" : "gauge");
}

void add_metric(struct buffer *out, const char *name, const char *help, uint64_t value)
{
    add_metric_heading(out, name, help);
    buffer_printf(out, "gsymfs_%s %" PRIu64 "\n", name, value);
}

static void begin_server_line(struct buffer *out, const char *name, const struct server *server,
                              bool hides_paths)
{
    CLEANUP(buffer_deinit) struct buffer label = {0};
    char url[PATH_MAX];
    format_array(url, "%s", server->label);
    if (hides_paths && strncasecmp(url, "file:", strlen("file:")) == 0)
        hide_folders(url);
    append_escaped(&label, text_of(url));
    buffer_printf(out, "gsymfs_%s{server=\"", name);
    for (const char *letter = buffer_string(&label); *letter; letter++)
        buffer_printf(out, "%s%c", strchr("\"\\", *letter) ? "\\" : "", *letter);
    buffer_printf(out, "\"");
}

static struct server *server_at(struct discovery *discovery, size_t index)
{
    const size_t count = discovery->debuginfod.servers.count;
    if (index < count)
        return &discovery->debuginfod.servers.items[index];
    return index == count && discovery->remote.is_configured ? &discovery->remote.server : NULL;
}

static void add_server_metrics(struct discovery *discovery, bool hides_paths, struct buffer *out)
{
    static const char *const replies[REPLY_COUNT] = {"hit", "miss", "failure", "silence"};
    struct server *server = NULL;
    add_metric_heading(out, "server_up", "0 while a server is backed off.");
    for (size_t i = 0; (server = server_at(discovery, i)); i++) {
        begin_server_line(out, "server_up", server, hides_paths);
        buffer_printf(out, "} %d\n", server_health(server).retry_at <= clock_seconds());
    }
    add_metric_heading(out, "server_requests_total", "Requests to a server, by how they ended.");
    for (size_t i = 0; (server = server_at(discovery, i)); i++) {
        for (enum reply reply = 0; reply < REPLY_COUNT; reply++) {
            begin_server_line(out, "server_requests_total", server, hides_paths);
            buffer_printf(out, ",reply=\"%s\"} %" PRIu64 "\n", replies[reply],
                          server_health(server).replies[reply]);
        }
    }
}

void describe_metrics(struct resolver *resolver, bool hides_paths, struct buffer *out)
{
    const struct counters *counters = &resolver->counters;
    const struct cache_stats stats = cache_stats(resolver->cache);
    add_metric(out, "restarts_total", "Servers that had this mount before the present one.",
               resolver->settings->restarts);
    add_metric(out, "cache_hits_total", "Opens that were served from the cache.", counters->hits);
    add_metric(out, "cache_misses_total", "Opens that waited for a conversion.", counters->misses);
    add_metric(out, "not_found_total", "Requests for a GSYM file that does not exist.",
               counters->not_found);
    add_metric(out, "conversions_total", "Conversions that succeeded.", counters->conversions);
    add_metric_heading(out, "conversion_seconds_total", "Time spent converting.");
    buffer_printf(out, "gsymfs_conversion_seconds_total %.6f\n",
                  (double)counters->conversion_microseconds / 1e6);
    add_metric_heading(out, "failures_total", "Conversions and searches that failed, by kind.");
    for (enum error_kind kind = ERROR_NOT_FOUND; kind < ERROR_KIND_COUNT; kind++)
        buffer_printf(out, "gsymfs_failures_total{kind=\"%s\"} %" PRIu64 "\n",
                      error_kind_name(kind), counters->failures[kind]);
    add_metric(out, "jobs_running", "Workers at work.", resolver->budget.counts[SHARE_RUNNING]);
    add_metric(out, "jobs_queued", "Jobs that wait to run.", queued_jobs(resolver));
    add_metric(out, "cache_bytes", "The size of the cache file.", stats.file_bytes);
    add_metric(out, "cache_limit_bytes", "The most that the cache may hold.", stats.size_limit);
    add_metric(out, "cache_results", "Results in the cache.", stats.results);
    add_metric(out, "cache_uploads", "Uploads, which are never evicted.", stats.uploads);
    add_metric(out, "cache_upload_bytes", "The size of the uploads.", stats.upload_bytes);
    add_metric(out, "cache_rescuing", "Results that are only in a damaged or deleted file so far.",
               stats.rescuing);
    add_metric(out, "cache_evictions_total", "Results that were evicted.", stats.evictions);
    add_metric(out, "cache_unstored_total", "Results that were served but could not be kept.",
               stats.unstored);
    add_metric(out, "cache_damaged_total", "Results that failed their checksum.", stats.damaged);
    add_metric(out, "remote_fetches_total", "Results taken from the remote store.",
               counters->fetches);
    add_metric(out, "remote_uploads_total", "Results given to the remote store.",
               counters->uploads);
    add_metric(out, "remote_failed_uploads_total", "Uploads that were given up.",
               counters->failed_uploads);
    add_server_metrics(resolver->discovery, hides_paths, out);
}
