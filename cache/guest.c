#include "cache/guest.h"

#include "cache/chunks.h"
#include "cache/inbox.h"
#include "cache/memory.h"
#include "cache/numbers.h"
#include "cache/rows.h"
#include "cache/schema.h"
#include "convert/base/system.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* In microseconds. To tell of a use costs a write, and eviction needs no finer time. */
#define USE_INTERVAL (INT64_C(3600) * MICROSECONDS)

static void complain_once(struct cache *cache, const char *cause)
{
    if (cache->settings.is_named && !cache->guest.has_complained)
        cache_log(cache, "%s: new results are not kept: %s", cache->settings.path, cause);
    cache->guest.has_complained = true;
}

/* With no file that can be read, every query fails, and so finds nothing. */
static struct database *connect_reader(struct cache *cache)
{
    struct guest_state *guest = &cache->guest;
    const char *path = cache->settings.path;
    struct stat status;
    if (!guest->is_connected && path && stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
        guest->is_connected = true;
        guest->is_foreign = !reader_open_beside_owner(&guest->reader, path);
    }
    database_forgive(&guest->reader);
    return &guest->reader;
}

void guest_disconnect(struct cache *cache)
{
    database_abandon(&cache->guest.reader);
    cache->guest.is_connected = false;
}

static struct result *admit(struct cache *cache, const struct result_facts *facts, int descriptor)
{
    struct result *result = result_create(cache, facts, descriptor);
    if (!result)
        return NULL;
    result->is_stored = false;
    pthread_mutex_lock(&cache->lock);
    memory_add(result, numbers_next(cache));
    pthread_mutex_unlock(&cache->lock);
    return result;
}

static struct result *result_of_row(struct cache *cache, struct row row)
{
    const bool is_usable =
        row.state == ROW_SOUND && !number_list_has(&cache->discarded, row.number);
    struct result *result = is_usable ? admit(cache, &row.facts, -1) : NULL;
    if (result)
        result->guest_row = row.number;
    row_end(&row);
    return result;
}

static void append_if_of_input(struct result *result, const char *identity, const char *variant,
                               result_list *results)
{
    const bool is_of_input = result && strcmp(result->facts.identity, identity) == 0 &&
                             strcmp(result->facts.variant, variant) == 0;
    if (!is_of_input || !vector_push(results, result))
        result_release(&result);
}

static struct result *find_in_inbox(struct cache *cache, const char *identity, const char *variant)
{
    CLEANUP(close_descriptor) int folder = inbox_open(cache->settings.path);
    CLEANUP(parcel_close) struct parcel parcel = PARCEL_NOTHING;
    if (folder < 0 || !parcel_open(&parcel, folder, inbox_name_for(identity, variant).text))
        return NULL;
    struct result *result = admit(cache, &parcel.facts, parcel.descriptor);
    parcel.descriptor = -1;
    return result;
}

/* The inbox comes first, because a result leaves it only once it is in the file. */
void guest_find(struct cache *cache, const char *identity, const char *variant,
                result_list *results)
{
    if (!cache->settings.path)
        return;
    append_if_of_input(find_in_inbox(cache, identity, variant), identity, variant, results);
    CLEANUP(number_list_deinit) number_list numbers = {0};
    struct database *reader = connect_reader(cache);
    rows_of_input(reader, identity, variant, &numbers);
    VECTOR_EACH (number, &numbers)
        append_if_of_input(result_of_row(cache, row_of_number(reader, *number)), identity, variant,
                           results);
}

struct result *guest_find_id(struct cache *cache, const char *build_id, const char *options)
{
    return result_of_row(cache, row_of_id(connect_reader(cache), build_id, options));
}

bool guest_read(struct result *result, void *data, size_t size, uint64_t offset,
                struct error *error)
{
    if (chunks_read(connect_reader(result->cache), result->guest_row, &result->facts, data, size,
                    offset))
        return true;
    /* It is not found again, so that asking once more gives another. */
    if (!vector_push(&result->cache->discarded, result->guest_row))
        return fail_memory(error);
    return fail(error, ERROR_DAMAGED, "%s: its cached result is damaged, or has just been evicted",
                result->facts.source);
}

/* What it left in the folder of another user, or beside some other file, nobody would take. */
static bool may_leave_files(struct cache *cache)
{
    struct stat status;
    struct error error;
    if (!cache->settings.path)
        return false;
    if (!sqlite_load(&error)) {
        complain_once(cache, error.message);
        return false;
    }
    connect_reader(cache);
    const bool is_there = stat(cache->settings.path, &status) == 0;
    if (is_there && status.st_uid != geteuid())
        complain_once(cache, "it belongs to another user");
    else if (is_there && !S_ISREG(status.st_mode))
        complain_once(cache, "it is not a file");
    else if (is_there && cache->guest.is_foreign)
        complain_once(cache, "it is not a cache of this release");
    else
        return true;
    return false;
}

void guest_put(struct result *result)
{
    struct cache *cache = result->cache;
    if (!may_leave_files(cache))
        return;
    /* Also if the inbox is full, which a delivery mends. */
    cache->guest.has_left_files = true;
    if (!inbox_add(cache->settings.path, &result->facts, result->descriptor))
        complain_once(cache, errno == EAGAIN ? "its owner has not taken the earlier ones"
                                             : strerrordesc_np(errno));
}

void guest_touch(struct result *result)
{
    struct cache *cache = result->cache;
    if (!result->guest_row)
        return;
    const int64_t used = execute(connect_reader(cache), "SELECT used FROM uses WHERE result = ?",
                                 "i", result->guest_row);
    if (now_in_microseconds() - used > USE_INTERVAL && may_leave_files(cache))
        cache->guest.has_left_files |= inbox_add_use(cache->settings.path, result->guest_row);
}

void guest_load_note(struct cache *cache, const char *name, struct buffer *out)
{
    note_read(connect_reader(cache), name, out);
}
