#include "discovery/store/keyring.h"

#include "convert/base/backoff.h"

/* Times are by the wall clock, as an expiry is. */
enum { MARGIN_SECONDS = 300, REREAD_SECONDS = 60, REISSUE_SECONDS = 3600, RETRY_SECONDS = 10 };
enum { LONGEST_RETRY_SECONDS = 160 };

void keyring_init(struct keyring *ring, const struct endpoints *endpoints)
{
    *ring = (struct keyring){.endpoints = *endpoints,
                             .renewing = PTHREAD_MUTEX_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
}

static time_t seconds_to_keep(const struct keys *keys, time_t now)
{
    if (!keys->expiry)
        return keys->is_issued ? REISSUE_SECONDS : REREAD_SECONDS;
    const time_t life = keys->expiry - now;
    return MAX(life - MARGIN_SECONDS, (life + 1) / 2);
}

static bool is_due(struct keyring *ring)
{
    pthread_mutex_lock(&ring->lock);
    const bool has_come = time(NULL) >= ring->renew_at;
    pthread_mutex_unlock(&ring->lock);
    return has_come;
}

static void renew(struct keyring *ring, const char *region)
{
    struct keys keys;
    struct error failure = {0};
    const bool is_found = keys_find(&keys, &ring->endpoints, region, &failure);
    pthread_mutex_lock(&ring->lock);
    ring->asked_at = time(NULL);
    ring->pause =
        is_found ? 0 : (time_t)back_off((double)ring->pause, RETRY_SECONDS, LONGEST_RETRY_SECONDS);
    ring->renew_at =
        ring->asked_at + (is_found ? seconds_to_keep(&keys, ring->asked_at) : ring->pause);
    ring->failure = failure;
    if (is_found)
        ring->keys = keys;
    pthread_mutex_unlock(&ring->lock);
}

/* True if there are keys that have not expired. */
static bool copy_keys(struct keyring *ring, struct keys *keys, struct error *error)
{
    pthread_mutex_lock(&ring->lock);
    *keys = ring->keys;
    *error = ring->failure;
    pthread_mutex_unlock(&ring->lock);
    return keys->source && (!keys->expiry || time(NULL) < keys->expiry);
}

bool keyring_get(struct keyring *ring, const char *region, struct keys *keys, struct error *error)
{
    /* While one thread renews, the others go on with keys that still serve, or its last failure. */
    const bool has_keys = copy_keys(ring, keys, error);
    if (!has_keys && error->kind == ERROR_NONE)
        pthread_mutex_lock(&ring->renewing);
    else if (pthread_mutex_trylock(&ring->renewing) != 0)
        return has_keys;
    if (is_due(ring))
        renew(ring, region);
    pthread_mutex_unlock(&ring->renewing);
    return copy_keys(ring, keys, error) || error->kind == ERROR_NONE;
}

void keyring_doubt(struct keyring *ring)
{
    pthread_mutex_lock(&ring->lock);
    ring->renew_at = MIN(ring->renew_at, ring->asked_at + RETRY_SECONDS);
    pthread_mutex_unlock(&ring->lock);
}
