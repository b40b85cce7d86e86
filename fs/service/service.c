#include "fs/service/service.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/service/common/log.h"
#include "fs/service/resolve/job.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/random.h>
#include <unistd.h>

#define SCAN_NOTE "scan index"
#define STOP_GRACE 1.5

/* The fields from the inode to the change time. The path may be relative to another root. */
static struct text lasting_part(const char *identity)
{
    enum { FIELDS = 4 };
    const char *start = strchrnul(identity, ':');
    const char *end = start;
    for (int i = 0; i < FIELDS && *end; i++)
        end = strchrnul(end + 1, ':');
    return (struct text){start, (size_t)(end - start)};
}

static bool has_source(void *context, const char *identity, const char *source)
{
    const struct service *service = context;
    if (!identity[0] || starts_with(identity, DOWNLOAD_IDENTITY) ||
        starts_with(identity, REMOTE_IDENTITY))
        return identity[0];
    CLEANUP(found_close) struct found found;
    struct error error;
    char now[IDENTITY_SIZE];
    if (!view_find(&(struct view){.is_guarded = true, .root = service->system.root}, source, &found,
                   &error))
        return error.kind != ERROR_NOT_FOUND;
    found_identity(&found, now);
    const struct text wanted = lasting_part(identity);
    return strncmp(lasting_part(now).data, wanted.data, wanted.size + 1) == 0;
}

static void log_for_cache(const char *message)
{
    log_line("%s", message);
}

static void save_scan(void *context, struct span index)
{
    cache_save_note(((struct service *)context)->cache, SCAN_NOTE, index);
}

static void warn_of_scan(void *context, const char *path, const char *why)
{
    (void)context;
    log_line("%s: left out of the scan: %s", path, why);
}

static bool list_for_scan(void *context, const struct found *file, slice_list *slices,
                          struct error *error)
{
    struct service *service = context;
    return list_packed(service, service->own.uid, file, slices, error);
}

static void warn_of_sources(const struct service *service)
{
    const struct discovery_settings *sources = &service->settings->sources;
    VECTOR_EACH (folder, &service->discovery->all_dirs) {
        CLEANUP(found_close) struct found found;
        struct error error;
        if (view_find(&service->system, *folder, &found, &error)) {
            if (found.status.st_mode & S_IWOTH)
                log_line("%s: anyone can write to this source, and so decide what an ID gives",
                         *folder);
        } else if (sources->debug_dirs.count || strcmp(*folder, DEFAULT_DEBUG_DIR) != 0) {
            log_line("%s: this source is not usable now: %s", *folder, error.message);
        }
    }
    if (service->discovery->debuginfod.skipped_enforcing)
        log_line("servers after ima:enforcing are not asked, because gsymfs checks no signatures");
}

static bool open_views(struct service *service, struct error *error)
{
    const char *root = service->settings->root ?: "/";
    credentials_of_process(&service->own);
    service->system = (struct view){
        .is_guarded = true, .root = open("/", O_PATH | O_CLOEXEC), .own = &service->own};
    service->paths = service->system;
    service->paths.root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    service->paths.prefix = strcmp(root, "/") == 0 ? NULL : root;
    return (service->system.root >= 0 && service->paths.root >= 0) ||
           fail_errno(error, "--root %s", root);
}

static bool open_cache(struct service *service, const char *owner, struct error *error)
{
    const struct cache_settings settings = {service->settings->cache,
                                            service->settings->cache_size,
                                            DEFAULT_CACHE_SIZE,
                                            owner,
                                            service,
                                            has_source,
                                            log_for_cache};
    struct stat status;
    service->cache = cache_open(&settings, error);
    if (service->cache && stat(settings.path, &status) == 0) {
        service->system.cache_device = service->paths.cache_device = status.st_dev;
        service->system.cache_inode = service->paths.cache_inode = status.st_ino;
    }
    return service->cache != NULL;
}

static bool open_sources(struct service *service, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer saved = {0};
    cache_load_note(service->cache, SCAN_NOTE, &saved);
    const struct scan_services services = {service, buffer_span(&saved), save_scan, warn_of_scan,
                                           list_for_scan};
    service->discovery =
        discovery_create(&service->settings->sources, &service->system, &services, error);
    if (service->discovery)
        warn_of_sources(service);
    return service->discovery != NULL;
}

/* This text is stored in caches and names files in remote stores, so it must not change. */
static void describe_options(const struct convert_options *options, char text[OPTIONS_SIZE])
{
    format_into(text, OPTIONS_SIZE, "v%u%s%s%s%s%s", options->gsym_version ?: 1,
                options->no_dwarf ? "-nodwarf" : "", options->no_symbols ? "-nosymbols" : "",
                options->no_inline ? "-noinline" : "", options->call_sites ? "-callsites" : "",
                options->merged_functions ? "-merged" : "");
}

struct service *service_create(const struct service_settings *settings, const char *owner,
                               struct error *error)
{
    struct service *service = calloc(1, sizeof *service);
    if (!service || getrandom(&service->seed, sizeof service->seed, 0) < 0) {
        free(service);
        fail_memory(error);
        return NULL;
    }
    service->settings = settings;
    service->started = clock_seconds();
    service->system.root = service->paths.root = -1;
    service->threads = THREADS_INITIAL;
    pthread_mutex_init(&service->failures.lock, NULL);
    pthread_mutex_init(&service->offer_lock, NULL);
    pthread_mutex_init(&service->upload_lock, NULL);
    pthread_mutex_init(&service->listing_lock, NULL);
    describe_options(&settings->output, service->options);
    queue_init(&service->queue, job_limit(settings));
    if (workers_init(&service->workers, settings, error) && open_views(service, error) &&
        open_cache(service, owner, error) && open_sources(service, error))
        return service;
    service_destroy(service);
    return NULL;
}

bool service_stop(struct service *service, double deadline)
{
    service->is_stopping = true;
    queue_close(&service->queue);
    workers_close(&service->workers);
    const bool has_ended =
        threads_close(&service->threads, MIN(clock_seconds() + STOP_GRACE, deadline));
    cache_flush(service->cache, deadline);
    return has_ended && clock_seconds() < deadline;
}

void service_destroy(struct service *service)
{
    discovery_destroy(service->discovery);
    cache_close(service->cache);
    failures_clear(&service->failures);
    table_deinit(&service->offers);
    queue_deinit(&service->queue);
    workers_deinit(&service->workers);
    close_descriptor(&service->system.root);
    close_descriptor(&service->paths.root);
    free(service);
}

void service_tidy(struct service *service)
{
    downloads_expire(service->discovery->downloads);
    if (getpid() == 1)
        workers_reap_strays(&service->workers);
    malloc_trim(0);
}
