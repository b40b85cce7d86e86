#include "discovery/net/server.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <stdio.h>
#include <strings.h>
#include <xxhash.h>

enum {
    MAX_DOUBLINGS = 8,     /* a rest doubles from a second up to 256 seconds */
    LONGEST_REST = 3600,   /* seconds, whatever a server asks for */
    FAILURES_FOR_REST = 4, /* in a row; fewer may be the fault of the files */
    FAILED_FILE_SLOTS = 1024,
    JITTER_STEPS = 1000
};

#define MAX_JITTER 0.25

/* A new one takes the place of any other with the same slot, which bounds the memory. */
struct failed_file {
    char *path, *message;
    enum error_kind kind;
    uint32_t rests; /* in a row */
    double retry_at;
};

static bool has_scheme(const char *url, const char *scheme)
{
    return strncasecmp(url, scheme, strlen(scheme)) == 0;
}

bool server_init(struct server *server, struct text url, struct error *error)
{
    *server = (struct server){.lock = PTHREAD_MUTEX_INITIALIZER};
    const bool is_bare = !memmem(url.data, url.size, "://", strlen("://"));
    char *base = NULL;
    if (is_bare && url.size && (url.data[0] == '/' || url.data[0] == '.'))
        return fail(error, ERROR_DAMAGED, "%.*s: it is not a URL; a folder is file:///PATH",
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
           fail(error, ERROR_DAMAGED, "%s: only http, https and file URLs are supported", label);
}

static void forget_file(struct failed_file *file)
{
    free(file->path);
    free(file->message);
    *file = (struct failed_file){0};
}

void server_deinit(struct server *server)
{
    for (size_t i = 0; server->failed_files && i < FAILED_FILE_SLOTS; i++)
        forget_file(&server->failed_files[i]);
    free(server->failed_files);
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

static double rest_after(uint32_t earlier_rests)
{
    return 1U << MIN(earlier_rests, MAX_DOUBLINGS);
}

static uint64_t hash_of(const char *path)
{
    return XXH3_64bits(path, strlen(path));
}

static struct failed_file *slot_of(const struct server *server, const char *path)
{
    return &server->failed_files[hash_of(path) % FAILED_FILE_SLOTS];
}

static struct failed_file *find_failed_file(const struct server *server, const char *path)
{
    struct failed_file *file = path && server->failed_files ? slot_of(server, path) : NULL;
    return file && file->path && strcmp(file->path, path) == 0 ? file : NULL;
}

/* Without memory, the file is simply asked for again. */
static void rest_file(struct server *server, const char *path, const struct error *cause,
                      uint32_t rests, double retry_at)
{
    if (!server->failed_files)
        server->failed_files = calloc(FAILED_FILE_SLOTS, sizeof *server->failed_files);
    if (!server->failed_files)
        return;
    struct failed_file *file = slot_of(server, path);
    forget_file(file);
    *file = (struct failed_file){.path = strdup(path),
                                 .message = strdup(cause->message),
                                 .kind = cause->kind,
                                 .rests = rests,
                                 .retry_at = retry_at};
    if (!file->path || !file->message)
        forget_file(file);
}

static void record_file(struct server *server, const struct verdict *verdict, double now)
{
    struct failed_file *file = find_failed_file(server, verdict->path);
    const uint32_t rests = file ? file->rests : 0;
    if (file)
        forget_file(file);
    if (verdict->blame == BLAME_NONE || verdict->blame == BLAME_SERVER)
        return;
    const double rest = verdict->blame == BLAME_SIZE ? LONGEST_REST : rest_after(rests);
    rest_file(server, verdict->path, verdict->error, rests + 1, now + with_jitter(rest));
}

void server_rest_file(struct server *server, const char *path, const struct error *cause,
                      double seconds)
{
    pthread_mutex_lock(&server->lock);
    rest_file(server, path, cause, 0, clock_seconds() + seconds);
    pthread_mutex_unlock(&server->lock);
}

void server_end_file_rest(struct server *server, const char *path)
{
    pthread_mutex_lock(&server->lock);
    struct failed_file *file = find_failed_file(server, path);
    if (file)
        forget_file(file);
    pthread_mutex_unlock(&server->lock);
}

/* Requests that were under way together count as one, and none shortens a rest. */
static void begin_rest(struct server_health *health, const struct verdict *verdict, double least,
                       double now)
{
    const bool is_first = now - verdict->seconds >= health->retry_at;
    const bool is_graver = health->may_be_slow && !verdict->was_hasty;
    if (!is_first && !is_graver && verdict->retry_after <= 0)
        return;
    const double rest = MIN(MAX(least, rest_after(health->rests)), LONGEST_REST);
    health->retry_at = MAX(health->retry_at, now + with_jitter(rest));
    health->rests += is_first || is_graver;
    health->may_be_slow = verdict->was_hasty;
    health->cause = *verdict->error;
}

static void record_health(struct server_health *health, const struct verdict *verdict, double now)
{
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
        const uint64_t failed = verdict->path ? hash_of(verdict->path) : 0;
        health->failures += !health->failures || !failed || failed != health->last_failed;
        health->last_failed = failed;
        if (verdict->blame == BLAME_SERVER || health->failures >= FAILURES_FOR_REST)
            begin_rest(health, verdict, verdict->retry_after, now);
    } else if (now >= health->retry_at || health->may_be_slow) {
        health->failures = health->rests = 0;
        health->retry_at = 0;
    }
}

void server_record(struct server *server, const struct verdict *verdict)
{
    const double now = clock_seconds();
    pthread_mutex_lock(&server->lock);
    record_health(&server->health, verdict, now);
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
    const struct failed_file *file = find_failed_file(server, path);
    const bool server_rests = now < health->retry_at && (has_fallback || !health->may_be_slow);
    const bool file_rests = file && now < file->retry_at;
    if (file_rests)
        error_set(error, file->kind, "%s; this file is not asked for again for %.0f s",
                  file->message, MAX(file->retry_at, health->retry_at) - now);
    else if (server_rests)
        error_set(error, health->cause.kind, "%s; the server is backed off for %.0f s more",
                  health->cause.message, health->retry_at - now);
    pthread_mutex_unlock(&server->lock);
    return !server_rests && !file_rests;
}
