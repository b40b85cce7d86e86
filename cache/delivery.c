/* How what guests have left in the inbox gets into the file. */
#include "cache/guest.h"
#include "cache/inbox.h"
#include "convert/base/system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* In seconds: how long storing may take, and the age at which a draft's writer is taken for dead.
 */
#define STORING_PATIENCE 10.0
enum { DRAFT_SECONDS = 600 };
#define HALF_FULL 0.5

bool cache_has_inbox(const struct cache *cache)
{
    CLEANUP(close_descriptor) int folder = inbox_open(cache->settings.path);
    return folder >= 0;
}

static void take_use(struct cache *cache, int64_t number)
{
    CLEANUP(result_release) struct result *result = cache_find_number(cache, number);
    if (result)
        cache_touch(result);
}

static void take_parcel(struct cache *cache, int folder, const char *name,
                        cache_source_check *has_source, void *context)
{
    CLEANUP(parcel_close) struct parcel parcel;
    if (!parcel_open(&parcel, folder, name))
        return;
    if (cache_wants_survey(cache, parcel.facts.size))
        cache_survey(cache, has_source, context);
    CLEANUP(result_release)
    struct result *result = cache_put(cache, &parcel.facts, parcel.descriptor);
    parcel.descriptor = -1;
}

static bool is_being_written(int folder, const char *name)
{
    struct stat status;
    return inbox_is_draft(name) &&
           (fstatat(folder, name, &status, 0) != 0 || time(NULL) - status.st_mtime < DRAFT_SECONDS);
}

void cache_take_inbox(struct cache *cache, cache_source_check *has_source, void *context)
{
    CLEANUP(string_list_deinit) string_list names = {0};
    pthread_mutex_lock(&cache->inbox_lock);
    CLEANUP(close_descriptor) int folder = inbox_open(cache->settings.path);
    inbox_list(folder, &names);
    VECTOR_EACH (name, &names) {
        if (inbox_use_of(*name))
            take_use(cache, inbox_use_of(*name));
        else if (!inbox_is_draft(*name))
            take_parcel(cache, folder, *name, has_source, context);
    }
    if (names.count)
        cache_flush(cache, clock_seconds() + STORING_PATIENCE);
    VECTOR_EACH (name, &names)
        if (!is_being_written(folder, *name))
            unlinkat(folder, *name, 0);
    if (folder >= 0)
        inbox_tidy(cache->settings.path);
    pthread_mutex_unlock(&cache->inbox_lock);
}

void cache_rest(struct cache *guest, bool is_last, cache_source_check *has_source, void *context)
{
    struct error ignored;
    /* The owner's own descriptors of the file would undo the locks of this connection. */
    guest_disconnect(guest);
    const char *path = guest->settings.path;
    if (!guest->guest.has_left_files || (!is_last && inbox_fullness(path) < HALF_FULL))
        return;
    const bool may_open = cache_has_inbox(guest) && cache_check_path(path, &ignored);
    struct cache *owner = may_open ? cache_open(&guest->settings, &ignored) : NULL;
    if (owner)
        cache_take_inbox(owner, has_source, context);
    cache_close(owner);
    guest->guest.has_left_files = !owner;
}
