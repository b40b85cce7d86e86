#include "discovery/net/server.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <stdio.h>
#include <strings.h>

/* The rest doubles from a second up to this many times: 256 seconds. */
enum { MAX_DOUBLINGS = 8 };

size_t url_origin_size(const char *url)
{
    const char *separator = strstr(url, "://");
    const char *host = separator ? separator + strlen("://") : url;
    return (size_t)(host - url) + strcspn(host, "/?#");
}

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

void server_deinit(struct server *server)
{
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

void server_record(struct server *server, enum reply reply, double seconds, bool was_hasty)
{
    struct server_health *health = &server->health;
    const double now = clock_seconds();
    pthread_mutex_lock(&server->lock);
    health->replies[reply]++;
    if (reply != REPLY_SILENCE) {
        health->silences = 0;
        health->retry_at = 0;
    } else if (now - seconds >= health->retry_at || (health->may_be_slow && !was_hasty)) {
        /* Requests that were under way together count as one. */
        health->retry_at = now + MAX(seconds, (double)(1U << MIN(health->silences, MAX_DOUBLINGS)));
        health->silences++;
        health->may_be_slow = was_hasty;
    }
    pthread_mutex_unlock(&server->lock);
}
