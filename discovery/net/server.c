#include "discovery/net/server.h"

#include "convert/base/backoff.h"
#include "convert/base/system.h"
#include "convert/base/text.h"

#include <stdio.h>
#include <strings.h>
#include <xxhash.h>

enum {
    LONGEST_BACK_OFF = 256, /* seconds */
    LONGEST_REST = 3600,    /* seconds, whatever a server asks for */
    FAILURES_FOR_REST = 4,  /* in a row; fewer may be the fault of the files */
    FAILED_FILE_SLOTS = 1024,
    JITTER_STEPS = 1000
};

#define MAX_JITTER 0.25

static bool has_scheme(const char *url, const char *scheme)
{
    return strncasecmp(url, scheme, strlen(scheme)) == 0;
}

bool server_init(struct server *server, struct text url, struct error *error)
{
    *server = (struct server){.lock = PTHREAD_MUTEX_INITIALIZER,
                              .failed_files = EXPIRING_INITIAL(FAILED_FILE_SLOTS)};
    arc4random_buf(&server->seed, sizeof server->seed);
    const bool is_bare = !memmem(url.data, url.size, "://", strlen("://"));
    char *base = NULL;
    if (is_bare && url.size && (url.data[0] == '/' || url.data[0] == '.'))
        return fail(error, ERROR_INVALID, "%.*s: it is not a URL; a folder is file:///PATH",
                    TEXT_ARGUMENTS(url));
    if (asprintf(&base, "%s%.*s", is_bare ? "http://" : "", TEXT_ARGUMENTS(url)) < 0)
        return fail_memory(error);
    server->base = base;
    size_t size = strcspn(base, "?");
    server->query = strdup(base + size);
    char *host = strstr(base, "://") + strlen("://");
    while (base + size > host && base[size - 1] == '/')
        size--;
    base[size] = 0;
    const char *at = has_scheme(base, "file://") ? NULL : memrchr(host, '@', strcspn(host, "/"));
    char *label = NULL;
    if (!server->query ||
        asprintf(&label, "%.*s%s", (int)(host - base), base, at ? at + 1 : host) < 0)
        return fail_memory(error);
    server->label = label;
    return has_scheme(base, "http://") || has_scheme(base, "https://") ||
           has_scheme(base, "file://") ||
           fail(error, ERROR_INVALID, "%s: only http, https and file URLs are supported", label);
}

void server_deinit(struct server *server)
{
    expiring_clear(&server->failed_files);
    free(server->base);
    free(server->query);
    free(server->label);
}

struct server_health server_health(struct server *server)
{
    pthread_mutex_lock(&server->lock);
    const struct server_health health = server->health;
    pthread_mutex_unlock(&server->lock);
    return health;
}

double with_jitter(double seconds)
{
    return seconds * (1 + MAX_JITTER * arc4random_uniform(JITTER_STEPS) / JITTER_STEPS);
}

static double rest_after(double last)
{
    return back_off(last, 1, LONGEST_BACK_OFF);
}

static uint64_t hash_of(const struct server *server, const char *path)
{
    return XXH3_64bits_withSeed(path, strlen(path), server->seed);
}

static void rest_file(struct server *server, const char *path, const struct error *cause,
                      struct expiry expiry)
{
    expiring_put(&server->failed_files, hash_of(server, path), expiry, error_bytes(cause));
}

void server_rest_file(struct server *server, const char *path, const struct error *cause,
                      double seconds)
{
    rest_file(server, path, cause, (struct expiry){.until = clock_seconds() + seconds});
}

void server_end_file_rest(struct server *server, const char *path)
{
    expiring_put(&server->failed_files, hash_of(server, path), (struct expiry){0},
                 (struct span){0});
}

static void record_file(struct server *server, const struct verdict *verdict, double now)
{
    if (verdict->blame == BLAME_NONE || verdict->blame == BLAME_SERVER) {
        server_end_file_rest(server, verdict->path);
        return;
    }
    const double pause =
        rest_after(expiring_get(&server->failed_files, hash_of(server, verdict->path), NULL).pause);
    const double rest = verdict->blame == BLAME_SIZE ? LONGEST_REST : pause;
    rest_file(server, verdict->path, verdict->error,
              (struct expiry){pause, now + with_jitter(rest)});
}

/* Requests that were under way together count as one, and none shortens a rest. */
static void begin_rest(struct server_health *health, const struct verdict *verdict, double least,
                       double now)
{
    const bool is_first = now - verdict->seconds >= health->retry_at;
    const bool is_graver = health->may_be_slow && !verdict->was_hasty;
    if (!is_first && !is_graver && verdict->retry_after <= 0)
        return;
    const double rest = MIN(MAX(least, rest_after(health->pause)), LONGEST_REST);
    health->retry_at = MAX(health->retry_at, now + with_jitter(rest));
    if (is_first || is_graver)
        health->pause = rest_after(health->pause);
    health->may_be_slow = verdict->was_hasty;
    health->cause = *verdict->error;
}

static void record_health(struct server *server, const struct verdict *verdict, double now)
{
    struct server_health *health = &server->health;
    health->replies[verdict->reply]++;
    if (verdict->reply == REPLY_SILENCE) {
        health->silences++;
        begin_rest(health, verdict, verdict->seconds, now);
        return;
    }
    /* Any reply disproves a silence. A rest that the server's replies caused must run out. */
    if (health->silences && health->failures == 0)
        health->retry_at = 0;
    health->silences = 0;
    if (verdict->blame == BLAME_SERVER || verdict->blame == BLAME_UNCLEAR) {
        const uint64_t failed = verdict->path ? hash_of(server, verdict->path) : 0;
        health->failures += !health->failures || !failed || failed != health->last_failed;
        health->last_failed = failed;
        if (verdict->blame == BLAME_SERVER || health->failures >= FAILURES_FOR_REST)
            begin_rest(health, verdict, verdict->retry_after, now);
    } else if (now >= health->retry_at || health->may_be_slow) {
        health->failures = 0;
        health->pause = health->retry_at = 0;
    }
}

void server_record(struct server *server, const struct verdict *verdict)
{
    const double now = clock_seconds();
    pthread_mutex_lock(&server->lock);
    record_health(server, verdict, now);
    if (verdict->path)
        record_file(server, verdict, now);
    pthread_mutex_unlock(&server->lock);
}

bool server_may_be_asked(struct server *server, const char *path, bool has_fallback,
                         struct error *error)
{
    const struct server_health *health = &server->health;
    const double now = clock_seconds();
    pthread_mutex_lock(&server->lock);
    CLEANUP(buffer_deinit) struct buffer cause = {0};
    const double file_retry_at =
        path ? expiring_get(&server->failed_files, hash_of(server, path), &cause).until : 0;
    const bool server_rests = now < health->retry_at && (has_fallback || !health->may_be_slow);
    const bool file_rests = error_of_bytes(buffer_span(&cause), error);
    if (file_rests)
        error_reword(error, "%s; this file is not asked for again for %.0f s", error->message,
                     MAX(file_retry_at, health->retry_at) - now);
    else if (server_rests)
        error_set(error, health->cause.kind, "%s; the server is backed off for %.0f s more",
                  health->cause.message, health->retry_at - now);
    pthread_mutex_unlock(&server->lock);
    return !server_rests && !file_rests;
}
