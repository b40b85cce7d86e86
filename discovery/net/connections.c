#include "discovery/net/connections.h"

enum { IDLE_SECONDS = 60, CONNECTIONS_PER_HANDLE = 8 };

static void lock_share(CURL *easy, curl_lock_data data, curl_lock_access access, void *context)
{
    struct connections *connections = context;
    (void)easy;
    (void)access;
    pthread_mutex_lock(&connections->share_locks[data]);
}

static void unlock_share(CURL *easy, curl_lock_data data, void *context)
{
    struct connections *connections = context;
    (void)easy;
    pthread_mutex_unlock(&connections->share_locks[data]);
}

void connections_init(struct connections *connections, const struct curl_functions *curl)
{
    CURLSH *share = curl->curl_share_init();
    *connections =
        (struct connections){.curl = curl, .share = share, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < COUNT_OF(connections->share_locks); i++)
        pthread_mutex_init(&connections->share_locks[i], NULL);
    if (!share)
        return;
    curl->curl_share_setopt(share, CURLSHOPT_USERDATA, connections);
    curl->curl_share_setopt(share, CURLSHOPT_LOCKFUNC, lock_share);
    curl->curl_share_setopt(share, CURLSHOPT_UNLOCKFUNC, unlock_share);
    curl->curl_share_setopt(share, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
    curl->curl_share_setopt(share, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS);
}

void connections_deinit(struct connections *connections)
{
    for (size_t i = 0; i < connections->idle_count; i++)
        connections->curl->curl_multi_cleanup(connections->idle[i].multi);
    connections->curl->curl_share_cleanup(connections->share);
}

CURLM *connections_borrow(struct connections *connections)
{
    const struct curl_functions *curl = connections->curl;
    pthread_mutex_lock(&connections->lock);
    CURLM *multi =
        connections->idle_count ? connections->idle[--connections->idle_count].multi : NULL;
    pthread_mutex_unlock(&connections->lock);
    if (multi)
        return multi;
    multi = curl->curl_multi_init();
    if (multi)
        curl->curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, (long)CONNECTIONS_PER_HANDLE);
    return multi;
}

void connections_give_back(struct connections *connections, CURLM *multi)
{
    pthread_mutex_lock(&connections->lock);
    const bool is_kept = connections->idle_count < MAX_IDLE_HANDLES;
    if (is_kept)
        connections->idle[connections->idle_count++] = (struct idle_handle){multi, clock_seconds()};
    pthread_mutex_unlock(&connections->lock);
    if (!is_kept)
        connections->curl->curl_multi_cleanup(multi);
}

static CURLM *take_expired(struct connections *connections)
{
    struct idle_handle *idle = connections->idle;
    CURLM *multi = NULL;
    pthread_mutex_lock(&connections->lock);
    if (connections->idle_count && clock_seconds() - idle->since > IDLE_SECONDS) {
        multi = idle->multi;
        connections->idle_count--;
        memmove(idle, idle + 1, connections->idle_count * sizeof *idle);
    }
    pthread_mutex_unlock(&connections->lock);
    return multi;
}

void connections_expire(struct connections *connections)
{
    for (CURLM *multi; (multi = take_expired(connections));)
        connections->curl->curl_multi_cleanup(multi);
}
