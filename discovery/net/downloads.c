#include "discovery/net/downloads.h"

#include "convert/base/expiring.h"
#include "convert/base/system.h"
#include "convert/base/table.h"
#include "convert/base/text.h"

#include <fcntl.h>
#include <sys/queue.h>
#include <sys/random.h>
#include <xxhash.h>

enum { MISS_SLOTS = 1 << 14, MAX_HELD = 8, HOLD_SECONDS = 60 };

struct entry {
    TAILQ_ENTRY(entry) link;
    uint64_t hash;
    uint32_t users;
    bool is_fetching;
    bool was_given_up; /* by the thread that fetched it, so its failure says nothing */
    double until;
    struct download download;
    struct error error;
};

struct downloads {
    double miss_seconds;
    uint64_t seed; /* so that nobody can choose a name whose miss stands for another's */
    pthread_mutex_t lock;
    pthread_cond_t fetched;
    TAILQ_HEAD(, entry) entries; /* newest first */
    struct expiring misses;
};

struct downloads *downloads_create(double miss_seconds)
{
    struct downloads *downloads = calloc(1, sizeof *downloads);
    if (!downloads || getrandom(&downloads->seed, sizeof downloads->seed, 0) < 0) {
        free(downloads);
        return NULL;
    }
    downloads->miss_seconds = miss_seconds;
    downloads->misses = EXPIRING_INITIAL(MISS_SLOTS);
    pthread_mutex_init(&downloads->lock, NULL);
    pthread_cond_init(&downloads->fetched, NULL);
    TAILQ_INIT(&downloads->entries);
    return downloads;
}

static void sweep(struct downloads *downloads, uint32_t keep)
{
    const double now = clock_seconds();
    for (struct entry *entry = TAILQ_FIRST(&downloads->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->users)
            continue;
        if (keep && now < entry->until) {
            keep--;
            continue;
        }
        TAILQ_REMOVE(&downloads->entries, entry, link);
        close_descriptor(&entry->download.descriptor);
        free(entry);
    }
}

void downloads_destroy(struct downloads *downloads)
{
    if (!downloads)
        return;
    sweep(downloads, 0);
    expiring_clear(&downloads->misses);
    free(downloads);
}

void downloads_drop_all(struct downloads *downloads)
{
    pthread_mutex_lock(&downloads->lock);
    sweep(downloads, 0);
    pthread_mutex_unlock(&downloads->lock);
}

void downloads_expire(struct downloads *downloads)
{
    pthread_mutex_lock(&downloads->lock);
    sweep(downloads, MAX_HELD);
    pthread_mutex_unlock(&downloads->lock);
}

static uint64_t hash_of(const struct downloads *downloads, const char *name)
{
    return XXH3_64bits_withSeed(name, strlen(name), downloads->seed);
}

static struct entry *find(struct downloads *downloads, uint64_t hash)
{
    for (struct entry *entry = TAILQ_FIRST(&downloads->entries); entry;
         entry = TAILQ_NEXT(entry, link))
        if (entry->hash == hash && (entry->is_fetching || entry->until > 0))
            return entry;
    return NULL;
}

void downloads_drop(struct downloads *downloads, const char *name)
{
    pthread_mutex_lock(&downloads->lock);
    struct entry *entry = find(downloads, hash_of(downloads, name));
    if (entry)
        entry->until = 0;
    sweep(downloads, MAX_HELD);
    pthread_mutex_unlock(&downloads->lock);
}

static bool copy_out(const struct entry *entry, struct download *download, struct error *error)
{
    if (entry->download.descriptor < 0) {
        *error = entry->error;
        return false;
    }
    *download = entry->download;
    download->descriptor = fcntl(entry->download.descriptor, F_DUPFD_CLOEXEC, 0);
    return download->descriptor >= 0 || fail_errno(error, "%s", download->url);
}

/* The lock is held on entry and on return. */
static void fetch(struct downloads *downloads, struct download_request *request,
                  struct entry *entry)
{
    pthread_mutex_unlock(&downloads->lock);
    const double start = clock_seconds();
    const bool is_fetched = request->fetch(request->context, &entry->download, &entry->error);
    const bool was_given_up = !is_fetched && !wait_goes_on(request->hooks, 0, 0);
    double miss_seconds = downloads->miss_seconds;
    if (request->longest_miss > 0)
        miss_seconds = MIN(miss_seconds, start + request->longest_miss - clock_seconds());
    pthread_mutex_lock(&downloads->lock);
    request->was_fetched = true;
    entry->is_fetching = false;
    entry->was_given_up = was_given_up;
    if (is_fetched)
        entry->until = clock_seconds() + HOLD_SECONDS;
    else if (entry->error.kind == ERROR_NOT_FOUND)
        expiring_add(&downloads->misses, entry->hash, miss_seconds, (struct span){0});
    pthread_cond_broadcast(&downloads->fetched);
}

/* Needs the lock. Waits for the thread that is fetching the file, or else fetches it. */
static struct entry *use_entry(struct downloads *downloads, struct download_request *request,
                               uint64_t hash)
{
    struct entry *entry = find(downloads, hash);
    if (entry) {
        entry->users++;
        while (entry->is_fetching && wait_goes_on(request->hooks, 0, 0))
            condition_wait_until(&downloads->fetched, &downloads->lock,
                                 clock_seconds() + WAIT_POLL);
        return entry;
    }
    entry = malloc(sizeof *entry);
    if (!entry)
        return NULL;
    *entry =
        (struct entry){.hash = hash, .users = 1, .is_fetching = true, .download.descriptor = -1};
    TAILQ_INSERT_HEAD(&downloads->entries, entry, link);
    fetch(downloads, request, entry);
    return entry;
}

/* Needs the lock. True, with an error, if the servers lately said that they have no such file. */
static bool recall_miss(struct downloads *downloads, uint64_t hash, struct error *error)
{
    const double seconds_left =
        expiring_get(&downloads->misses, hash, NULL).until - clock_seconds();
    if (seconds_left <= 0)
        return false;
    error_set(error, ERROR_NOT_FOUND,
              "not found (HTTP 404 or its like) a moment ago; "
              "it is asked for again in %.0f s (see --miss-ttl)",
              seconds_left);
    return true;
}

static bool fetch_or_join(struct downloads *downloads, struct download_request *request,
                          uint64_t hash, struct download *download, struct error *error)
{
    bool is_found = false;
    pthread_mutex_lock(&downloads->lock);
    while (!recall_miss(downloads, hash, error)) {
        struct entry *entry = use_entry(downloads, request, hash);
        if (!entry) {
            error_set_memory(error);
            break;
        }
        entry->users--;
        if (entry->is_fetching)
            error_set(error, ERROR_UNREACHABLE, "not waited for");
        else
            is_found = copy_out(entry, download, error);
        if (!entry->was_given_up || !wait_goes_on(request->hooks, 0, 0))
            break;
    }
    sweep(downloads, MAX_HELD);
    pthread_mutex_unlock(&downloads->lock);
    return is_found;
}

bool downloads_get(struct downloads *downloads, struct download_request *request,
                   struct download *download, struct error *error)
{
    const uint64_t hash = hash_of(downloads, request->name);
    pthread_mutex_lock(&downloads->lock);
    const struct entry *entry = find(downloads, hash);
    const bool is_held = entry && !entry->is_fetching && copy_out(entry, download, error);
    const bool is_missed = !is_held && recall_miss(downloads, hash, error);
    pthread_mutex_unlock(&downloads->lock);
    if (is_held || is_missed)
        return is_held;
    request->is_unknown = !request->may_wait;
    if (!request->may_wait)
        return fail(error, ERROR_NOT_FOUND, "not asked yet");
    wait_begin(request->hooks);
    const bool found = fetch_or_join(downloads, request, hash, download, error);
    wait_end(request->hooks);
    return found;
}
