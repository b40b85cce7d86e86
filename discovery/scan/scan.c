#include "discovery/scan/scan.h"

#include "convert/base/system.h"
#include "convert/base/table.h"
#include "convert/base/text.h"
#include "discovery/files/walk.h"
#include "discovery/scan/scan_index.h"

#include <stdatomic.h>
#include <xxhash.h>

/* In seconds. A miss always waits for a quick pass, and never for a slow one. */
#define QUICK_PASS 0.05
#define SLOW_PASS 2.0
#define POLL_INTERVAL 30.0

/* Between passes the scan rests this many times as long as a pass takes. */
#define REST_FACTOR 10

struct scan {
    struct view view;
    const string_list *roots;
    const string_list *bounds;
    struct scan_services services;
    pthread_t thread;
    atomic_bool stopping;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct scan_index index; /* only the scan's thread changes it */
    uint64_t started, finished, wanted;
    double last_end, last_seconds;
};

struct pass {
    struct scan *scan;
    struct table known; /* from a stamp to its first entry in the old index, plus 1 */
    struct scan_index index;
    bool has_news;
};

bool is_within_any(const char *path, const string_list *folders)
{
    VECTOR_EACH (folder, folders)
        if (path_is_within(path, *folder))
            return true;
    return false;
}

static uint8_t rank_of(const struct slice_summary *slice)
{
    if (!slice->has_code)
        return RANK_NO_CODE;
    if (slice->has_dwarf)
        return slice->has_symbols ? RANK_DWARF_AND_SYMBOLS : RANK_DWARF;
    return slice->has_symbols ? RANK_SYMBOLS : RANK_SOME_NAMES;
}

static bool list_packed(const struct scan_services *services, const struct found *file,
                        slice_list *slices, struct error *error)
{
    if (services->list_packed)
        return services->list_packed(services->context, file, slices, error);
    CLEANUP(source_unmap) struct source source = {0};
    return source_map(&source, file->descriptor, error) &&
           container_list(&source, slices, NULL, error);
}

/* A half-copied file is damaged now, and is read again when its stamp changes. */
static void read_file_headers(struct pass *pass, const char *path, struct found *file,
                              uint64_t stamp)
{
    const struct scan_services *services = &pass->scan->services;
    CLEANUP(contents_deinit) struct contents contents = {0};
    struct error error;
    if (!contents_list(&pass->scan->view, file, &contents, &error) ||
        (contents.is_packed && is_packed_name(path) &&
         !list_packed(services, file, &contents.slices, &error))) {
        if (error.kind == ERROR_SYSTEM || error.kind == ERROR_BUSY)
            return;
        if (error.kind != ERROR_NOT_FOUND && services->warn)
            services->warn(services->context, path, error.message);
    }
    const size_t count = pass->index.entries.count;
    VECTOR_EACH (slice, &contents.slices)
        if (slice->id.size)
            scan_index_add(
                &pass->index,
                (struct scan_entry){.stamp = stamp, .rank = rank_of(slice), .id = slice->id}, path);
    if (pass->index.entries.count == count)
        scan_index_add(&pass->index, (struct scan_entry){.stamp = stamp}, "");
    pass->has_news = true;
}

static enum walk_choice visit(void *context, const char *path, struct found *found)
{
    struct pass *pass = context;
    const struct scan *scan = pass->scan;
    if (scan->stopping)
        return WALK_STOP;
    if (scan->bounds && !is_within_any(found->path, scan->bounds))
        return WALK_SKIP;
    if (S_ISDIR(found->status.st_mode))
        return WALK_ON;
    char identity[IDENTITY_SIZE];
    found_identity(found, identity);
    /* The device is left out, because its number can change from one mount to the next. */
    const char *lasting = strchr(identity, ':');
    const uint64_t stamp =
        XXH3_64bits_withSeed(lasting, strlen(lasting), XXH3_64bits(path, strlen(path)));
    size_t number = table_get(&pass->known, stamp);
    if (number == 0)
        read_file_headers(pass, path, found, stamp);
    for (; number && number <= scan->index.entries.count &&
           scan->index.entries.items[number - 1].stamp == stamp;
         number++) {
        const struct scan_entry *entry = &scan->index.entries.items[number - 1];
        scan_index_add(&pass->index, *entry, entry->id.size ? path : "");
    }
    return WALK_ON;
}

static void run_pass(struct scan *scan)
{
    struct pass pass = {.scan = scan};
    for (size_t number = scan->index.entries.count; number > 0; number--)
        table_set(&pass.known, scan->index.entries.items[number - 1].stamp, number);
    VECTOR_EACH (root, scan->roots)
        walk_tree(&scan->view, *root, visit, &pass);
    table_deinit(&pass.known);
    if (scan->stopping ||
        (!pass.has_news && pass.index.entries.count == scan->index.entries.count) ||
        !scan_index_sort(&pass.index)) {
        scan_index_deinit(&pass.index);
        return;
    }
    pthread_mutex_lock(&scan->lock);
    scan_index_deinit(&scan->index);
    scan->index = pass.index;
    pthread_mutex_unlock(&scan->lock);
    CLEANUP(buffer_deinit) struct buffer saved = {0};
    if (scan->services.save) {
        scan_index_save(&scan->index, &saved);
        scan->services.save(scan->services.context, buffer_span(&saved));
    }
}

static void *run(void *context)
{
    struct scan *scan = context;
    pthread_mutex_lock(&scan->lock);
    while (!scan->stopping) {
        if (scan->wanted <= scan->started &&
            condition_wait_until(&scan->changed, &scan->lock,
                                 scan->last_end +
                                     MAX(POLL_INTERVAL, REST_FACTOR * scan->last_seconds)))
            continue;
        scan->started++;
        pthread_mutex_unlock(&scan->lock);
        const double start = clock_seconds();
        run_pass(scan);
        pthread_mutex_lock(&scan->lock);
        scan->finished++;
        scan->last_end = clock_seconds();
        scan->last_seconds = scan->last_end - start;
        pthread_cond_broadcast(&scan->changed);
    }
    pthread_mutex_unlock(&scan->lock);
    return NULL;
}

struct scan *scan_create(const struct view *view, const string_list *roots,
                         const string_list *bounds, const struct scan_services *services)
{
    struct scan *scan = malloc(sizeof *scan);
    if (!scan)
        return NULL;
    *scan = (struct scan){.view = *view,
                          .roots = roots,
                          .bounds = bounds,
                          .services = *services,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .wanted = 1};
    scan_index_load(&scan->index, services->saved);
    if (pthread_create(&scan->thread, NULL, run, scan) == 0)
        return scan;
    scan_index_deinit(&scan->index);
    free(scan);
    return NULL;
}

void scan_destroy(struct scan *scan)
{
    if (!scan)
        return;
    pthread_mutex_lock(&scan->lock);
    scan->stopping = true;
    pthread_cond_broadcast(&scan->changed);
    pthread_mutex_unlock(&scan->lock);
    pthread_join(scan->thread, NULL);
    scan_index_deinit(&scan->index);
    free(scan);
}

/* A saved index can name trees that are no longer configured. */
static bool is_configured(const struct scan *scan, const char *path)
{
    return is_within_any(path, scan->roots);
}

void scan_find(struct scan *scan, const struct build_id *id, string_list *paths)
{
    CLEANUP(string_list_deinit) string_list indexed = {0};
    pthread_mutex_lock(&scan->lock);
    scan_index_find(&scan->index, id, &indexed);
    pthread_mutex_unlock(&scan->lock);
    VECTOR_EACH (path, &indexed)
        if (is_configured(scan, *path))
            string_list_add(paths, text_of(*path));
}

void scan_list(struct scan *scan, string_list *ids)
{
    pthread_mutex_lock(&scan->lock);
    VECTOR_EACH (entry, &scan->index.entries)
        if (entry->rank != RANK_NO_CODE &&
            is_configured(scan, (const char *)scan->index.paths.data + entry->path))
            string_list_add(ids, text_of(build_id_format(&entry->id).digits));
    pthread_mutex_unlock(&scan->lock);
}

bool scan_is_worth_waiting_for(struct scan *scan)
{
    pthread_mutex_lock(&scan->lock);
    const bool is_rested =
        scan->started == scan->finished &&
        clock_seconds() - scan->last_end >
            MIN(REST_FACTOR * scan->last_seconds, MAX(SLOW_PASS, scan->last_seconds));
    const bool is_worth = scan->finished == 0 || scan->last_seconds < QUICK_PASS ||
                          (is_rested && scan->last_seconds < SLOW_PASS);
    if (is_rested && !is_worth) {
        scan->wanted = scan->started + 1;
        pthread_cond_broadcast(&scan->changed);
    }
    pthread_mutex_unlock(&scan->lock);
    return is_worth;
}

void scan_refresh(struct scan *scan, const struct wait_hooks *hooks)
{
    wait_begin(hooks);
    pthread_mutex_lock(&scan->lock);
    const uint64_t pass = scan->finished ? scan->started + 1 : 1;
    scan->wanted = MAX(scan->wanted, pass);
    pthread_cond_broadcast(&scan->changed);
    while (scan->finished < pass && !scan->stopping && wait_goes_on(hooks, 0, 0))
        condition_wait_until(&scan->changed, &scan->lock, clock_seconds() + WAIT_POLL);
    pthread_mutex_unlock(&scan->lock);
    wait_end(hooks);
}

struct scan_state scan_state(struct scan *scan)
{
    pthread_mutex_lock(&scan->lock);
    const struct scan_state state = {scan->finished, scan->index.entries.count, scan->last_seconds};
    pthread_mutex_unlock(&scan->lock);
    return state;
}
