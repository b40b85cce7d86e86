#include "discovery/scan/scan.h"

#include "convert/base/system.h"
#include "convert/base/table.h"
#include "convert/base/text.h"
#include "discovery/files/walk.h"
#include "discovery/scan/changes.h"
#include "discovery/scan/pace.h"
#include "discovery/scan/scan_index.h"

#include <stdatomic.h>
#include <xxhash.h>

struct scan {
    struct view view;
    const string_list *roots;
    const string_list *bounds;
    struct scan_services services;
    pthread_t thread;
    atomic_bool stopping;
    struct changes changes;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct scan_index index;            /* only the scan's thread changes it */
    uint64_t started, finished, wanted; /* counts of passes */
    bool is_after_change;               /* the running pass began after a change was heard of */
    double last_seconds;
    struct pace pace;
};

struct pass {
    struct scan *scan;
    struct table known; /* from a file's hash to its first entry in the old index, plus 1 */
    struct scan_index index;
    size_t folder_count;
    double reading_seconds;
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

static uint64_t hash_of_file(const char *path, const struct found *file)
{
    char identity[IDENTITY_SIZE];
    found_identity(file, identity);
    /* The device is left out, because its number can change from one mount to the next. */
    const char *lasting = strchr(identity, ':');
    return XXH3_64bits_withSeed(lasting, strlen(lasting), XXH3_64bits(path, strlen(path)));
}

static bool list_slices(const struct scan *scan, const char *path, struct found *file,
                        struct contents *contents, struct error *error)
{
    if (!contents_list(&scan->view, file, contents, error))
        return false;
    if (contents->is_packed && is_packed_name(path))
        return list_packed(&scan->services, file, &contents->slices, error);
    return true;
}

/*
 * A half-copied file is read again once its hash changes. One that could still change and keep
 * its hash is entered under the inverse of that, so that the next pass reads it again too.
 */
static void read_headers(struct pass *pass, const char *path, struct found *file, uint64_t hash)
{
    const struct scan_services *services = &pass->scan->services;
    const uint64_t file_hash = status_is_recent(&file->status) ? ~hash : hash;
    const bool was_reported = table_get(&pass->known, ~hash) != 0;
    CLEANUP(contents_deinit) struct contents contents = {0};
    struct error error;
    if (!list_slices(pass->scan, path, file, &contents, &error)) {
        if (error.kind == ERROR_SYSTEM || error.kind == ERROR_BUSY)
            return;
        if (error.kind != ERROR_NOT_FOUND && services->warn && !was_reported)
            services->warn(services->context, path, error.message);
    }
    const size_t count = pass->index.entries.count;
    VECTOR_EACH (slice, &contents.slices) {
        const struct scan_entry entry = {
            .file_hash = file_hash, .rank = rank_of(slice), .id = slice->id};
        if (slice->id.size)
            scan_index_add(&pass->index, entry, path);
    }
    if (pass->index.entries.count == count)
        scan_index_add(&pass->index, (struct scan_entry){.file_hash = file_hash}, "");
    pass->has_news = true;
}

/* False if the old index does not have the file. */
static bool copy_entries(struct pass *pass, const char *path, uint64_t hash)
{
    const struct scan_index *old = &pass->scan->index;
    const size_t first = table_get(&pass->known, hash);
    if (first == 0)
        return false;
    for (size_t i = first - 1; i < old->entries.count; i++) {
        const struct scan_entry *entry = &old->entries.items[i];
        if (entry->file_hash != hash)
            break;
        scan_index_add(&pass->index, *entry, entry->id.size ? path : "");
    }
    return true;
}

static enum walk_choice visit(void *context, const char *path, struct found *found)
{
    struct pass *pass = context;
    const struct scan *scan = pass->scan;
    if (scan->stopping)
        return WALK_STOP;
    if (scan->bounds && !is_within_any(found->path, scan->bounds))
        return WALK_SKIP;
    if (S_ISDIR(found->status.st_mode)) {
        if (++pass->folder_count <= MAX_HEARD_FOLDERS)
            changes_listen(&scan->changes, found->descriptor);
        return WALK_ON;
    }
    const uint64_t hash = hash_of_file(path, found);
    if (!copy_entries(pass, path, hash)) {
        const double start = clock_seconds();
        read_headers(pass, path, found, hash);
        pass->reading_seconds += clock_seconds() - start;
    }
    return WALK_ON;
}

/* Takes the index. */
static void publish(struct scan *scan, struct scan_index *index)
{
    pthread_mutex_lock(&scan->lock);
    scan_index_deinit(&scan->index);
    scan->index = *index;
    pthread_mutex_unlock(&scan->lock);
    CLEANUP(buffer_deinit) struct buffer saved = {0};
    if (scan->services.save) {
        scan_index_save(&scan->index, &saved);
        scan->services.save(scan->services.context, buffer_span(&saved));
    }
}

/* Returns how long it would have taken if no file had changed. */
static double run_pass(struct scan *scan)
{
    const double start = clock_seconds();
    struct pass pass = {.scan = scan};
    for (size_t number = scan->index.entries.count; number > 0; number--)
        table_set(&pass.known, scan->index.entries.items[number - 1].file_hash, number);
    VECTOR_EACH (root, scan->roots)
        walk_tree(&scan->view, *root, visit, &pass);
    table_deinit(&pass.known);
    const double walk_seconds = clock_seconds() - start - pass.reading_seconds;
    const bool differs = pass.has_news || pass.index.entries.count != scan->index.entries.count;
    if (differs && !scan->stopping && scan_index_sort(&pass.index))
        publish(scan, &pass.index);
    else
        scan_index_deinit(&pass.index);
    return walk_seconds;
}

static void *run(void *context)
{
    struct scan *scan = context;
    pthread_mutex_lock(&scan->lock);
    while (!scan->stopping) {
        const bool is_wanted = scan->wanted > scan->started;
        const double due =
            is_wanted ? pace_earliest_pass(&scan->pace) : pace_next_poll(&scan->pace);
        const double start = clock_seconds();
        if (start < due) {
            condition_wait_until(&scan->changed, &scan->lock, due);
            continue;
        }
        scan->started++;
        scan->is_after_change = changes_take(&scan->changes);
        pthread_mutex_unlock(&scan->lock);
        const double walk_seconds = run_pass(scan);
        pthread_mutex_lock(&scan->lock);
        scan->finished++;
        scan->is_after_change = false;
        scan->last_seconds = clock_seconds() - start;
        pace_record(&scan->pace, clock_seconds(), walk_seconds);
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
    changes_init(&scan->changes);
    scan_index_load(&scan->index, services->saved);
    if (pthread_create(&scan->thread, NULL, run, scan) == 0)
        return scan;
    changes_deinit(&scan->changes);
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
    changes_deinit(&scan->changes);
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
    const bool has_changed = scan->is_after_change || changes_are_pending(&scan->changes);
    const bool may_start = pace_earliest_pass(&scan->pace) <= clock_seconds();
    const bool is_slow = pace_is_slow(&scan->pace);
    if (is_slow && may_start && scan->started == scan->finished) {
        scan->wanted = scan->started + 1;
        pthread_cond_broadcast(&scan->changed);
    }
    pthread_mutex_unlock(&scan->lock);
    return !is_slow && (may_start || has_changed);
}

void scan_refresh(struct scan *scan, const struct wait_hooks *hooks)
{
    wait_begin(hooks);
    pthread_mutex_lock(&scan->lock);
    /* A running pass may already have gone by a new file. Only the first is worth the risk. */
    const bool first_will_do = scan->finished == 0 && !changes_are_pending(&scan->changes);
    const uint64_t pass = first_will_do ? 1 : scan->started + 1;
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
