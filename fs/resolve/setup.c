#include "fs/resolve/setup.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/resolve/common/log.h"
#include "fs/resolve/results/packed.h"
#include "fs/resolve/results/survey.h"

#include <fcntl.h>

#define SCAN_NOTE "scan index"
#define STOP_GRACE 1.5

/* The part of the memory that is left to unstored results. */
enum { UNSTORED_DIVISOR = 16 };

static const uint32_t memo_slots[MEMO_COUNT] = {
    [MEMO_PRODUCE] = 512,  [MEMO_RENEWAL] = 16384, [MEMO_FRESHNESS] = 1024,
    [MEMO_RIVALS] = 16384, [MEMO_RECORD] = 1024,   [MEMO_TRUST] = 4096};

static void log_for_cache(const char *message)
{
    log_line("%s", message);
}

static void save_scan(void *context, struct span index)
{
    cache_save_note(((struct resolver *)context)->cache, SCAN_NOTE, index);
}

static void warn_of_scan(void *context, const char *path, const char *why)
{
    (void)context;
    log_line("%s: left out of the scan: %s", path, why);
}

/* The scan's worker takes no slot, because jobs that hold one may be waiting for the scan. */
static bool list_for_scan(void *resolver, const struct found *file, slice_list *slices,
                          struct error *error)
{
    return packed_list(resolver, NULL, file, slices, NULL, error);
}

static void warn_of_sources(const struct resolver *resolver)
{
    const struct discovery_settings *sources = &resolver->settings->sources;
    VECTOR_EACH (folder, &resolver->discovery->all_dirs) {
        CLEANUP(found_close) struct found found;
        struct error error;
        if (discovery_find_source(resolver->discovery, *folder, &found, &error)) {
            if (found.status.st_mode & S_IWOTH)
                log_line("%s: anyone can write to this source, and so decide what an ID gives",
                         *folder);
        } else if (sources->debug_dirs.count || strcmp(*folder, DEFAULT_DEBUG_DIR) != 0) {
            log_line("%s: this source is not usable now: %s", *folder, error.message);
        }
    }
    if (resolver->discovery->debuginfod.skipped_enforcing)
        log_line("servers after ima:enforcing are not asked, because gsymfs checks no signatures");
}

static bool is_cache_file(void *context, dev_t device, ino_t inode)
{
    const struct resolver *resolver = context;
    return resolver->cache && cache_owns_file(resolver->cache, device, inode);
}

static bool open_views(struct resolver *resolver, struct error *error)
{
    if (resolver->settings->is_guest)
        return true;
    const char *root = resolver->settings->root ?: "/";
    resolver->system = (struct view){.is_guarded = true,
                                     .root = open("/", O_PATH | O_CLOEXEC),
                                     .own = &resolver->own,
                                     .is_off_limits = is_cache_file,
                                     .off_limits_context = resolver,
                                     .spellings = resolver->spellings};
    resolver->paths = resolver->system;
    resolver->paths.root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    resolver->paths.prefix = strcmp(root, "/") == 0 ? NULL : root;
    return (resolver->system.root >= 0 && resolver->paths.root >= 0) ||
           fail_errno(error, "--root %s", root);
}

static bool open_followed(struct resolver *resolver, struct error *error)
{
    const struct service_settings *settings = resolver->settings;
    return !resolver->discovery->remote.is_configured ||
           followed_open(&resolver->followed, resolver->cache,
                         settings->remote_write ? resolver->options : NULL,
                         settings->sources.miss_ttl) ||
           fail_memory(error);
}

bool resolver_open_cache(struct resolver *resolver, const char *owner,
                         struct inheritance *inheritance, struct error *error)
{
    const struct cache_settings settings = {.path = resolver->settings->cache,
                                            .size_limit = resolver->settings->cache_size,
                                            .default_limit = DEFAULT_CACHE_SIZE,
                                            .owner = owner,
                                            .memory_limit = available_memory() / UNSTORED_DIVISOR,
                                            .log = log_for_cache,
                                            .inheritance = inheritance};
    resolver->cache = cache_open(&settings, error);
    if (!resolver->cache)
        return false;
    CLEANUP(buffer_deinit) struct buffer saved = {0};
    cache_load_note(resolver->cache, SCAN_NOTE, &saved);
    const struct scan_services services = {resolver, buffer_span(&saved), save_scan, warn_of_scan,
                                           list_for_scan};
    return open_followed(resolver, error) &&
           discovery_start_scan(resolver->discovery, &services, error);
}

bool resolver_open_cache_as_guest(struct resolver *resolver, const char *owner, bool is_named,
                                  struct error *error)
{
    const struct cache_settings settings = {
        .path = resolver->settings->no_cache ? NULL : resolver->settings->cache,
        .default_limit = DEFAULT_CACHE_SIZE,
        .owner = owner,
        .log = log_for_cache,
        .is_named = is_named};
    resolver->cache = cache_open_as_guest(&settings);
    if (!resolver->cache)
        return fail_memory(error);
    return discovery_start_scan(
        resolver->discovery,
        &(struct scan_services){.context = resolver, .list_packed = list_for_scan}, error);
}

void resolver_take_inbox(struct resolver *resolver)
{
    cache_take_inbox(resolver->cache, result_has_source, resolver);
}

static bool open_sources(struct resolver *resolver, struct error *error)
{
    resolver->discovery =
        discovery_create(&resolver->settings->sources, &resolver->system, NULL, error);
    if (!resolver->discovery)
        return false;
    resolver->discovery->remote.log = log_line;
    if (!resolver->settings->is_guest)
        warn_of_sources(resolver);
    return true;
}

/* This text is stored in caches and names files in remote stores, so it must not change. */
static void describe_options(const struct convert_options *options, char text[OPTIONS_SIZE])
{
    format_into(text, OPTIONS_SIZE, "v%u%s%s%s%s%s", options->gsym_version ?: 1,
                options->no_dwarf ? "-nodwarf" : "", options->no_symbols ? "-nosymbols" : "",
                options->no_inline ? "-noinline" : "", options->call_sites ? "-callsites" : "",
                options->merged_functions ? "-merged" : "");
}

static bool init(struct resolver *resolver, const struct service_settings *settings,
                 struct error *error)
{
    resolver->settings = settings;
    resolver->seed = settings->seed;
    resolver->started = clock_seconds();
    resolver->system.root = resolver->paths.root = -1;
    resolver->threads = THREADS_INITIAL;
    for (enum memo memo = 0; memo < MEMO_COUNT; memo++)
        resolver->memos[memo] = EXPIRING_INITIAL(memo_slots[memo]);
    pthread_mutex_init(&resolver->misses.lock, NULL);
    followed_init(&resolver->followed);
    pthread_mutex_init(&resolver->sending, NULL);
    pthread_mutex_init(&resolver->listing_lock, NULL);
    describe_options(&settings->output, resolver->options);
    credentials_of_process(&resolver->own);
    resolver->surroundings = NO_SURROUNDINGS;
    if (!settings->is_guest)
        surroundings_init(&resolver->surroundings);
    budget_init(&resolver->budget);
    jobs_init(&resolver->jobs, &resolver->budget, &resolver->threads);
    if (!workers_init(&resolver->workers, settings, &resolver->budget, error))
        return false;
    resolver->watches = watches_create();
    resolver->spellings = spellings_create();
    if (!resolver->watches || !resolver->spellings)
        return fail_memory(error);
    return open_views(resolver, error) && open_sources(resolver, error);
}

struct resolver *resolver_create(const struct service_settings *settings, struct error *error)
{
    struct resolver *resolver = calloc(1, sizeof *resolver);
    if (resolver ? init(resolver, settings, error) : fail_memory(error))
        return resolver;
    resolver_destroy(resolver);
    return NULL;
}

bool resolver_stop(struct resolver *resolver, double deadline)
{
    jobs_close(&resolver->jobs);
    followed_close(&resolver->followed);
    workers_close(&resolver->workers);
    const bool has_ended =
        threads_close(&resolver->threads, MIN(clock_seconds() + STOP_GRACE, deadline));
    cache_flush(resolver->cache, deadline);

    if (clock_seconds() < deadline)
        followed_save(&resolver->followed);
    return has_ended && clock_seconds() < deadline;
}

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver)
        return;
    discovery_destroy(resolver->discovery);
    cache_close(resolver->cache);
    watches_destroy(resolver->watches);
    spellings_destroy(resolver->spellings);
    for (enum memo memo = 0; memo < MEMO_COUNT; memo++)
        expiring_clear(&resolver->memos[memo]);
    followed_deinit(&resolver->followed);

    surroundings_deinit(&resolver->surroundings);
    budget_deinit(&resolver->budget);
    workers_deinit(&resolver->workers);
    close_descriptor(&resolver->system.root);
    close_descriptor(&resolver->paths.root);
    free(resolver);
}
