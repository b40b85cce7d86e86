#include "fs/mount/names/listing.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/mount/names/lines.h"
#include "fs/resolve/paths/location.h"
#include "fs/resolve/resolve.h"
#include "fs/resolve/results/packed.h"

#include <dirent.h>

/* In larger sources, opening every file would make `ls` slow, so the names are believed. */
enum { MAX_CHECKED_IDS = 2000 };

/* Only unpacking tells which names a zip gives, so a listing spends this much on them. */
#define MAX_LISTED_ZIP_SIZE (64 * MIB)
#define ZIP_SECONDS 2.0

struct listing {
    struct resolver *resolver;
    struct caller *caller;
    const char *folder;
    struct location location;
    struct buffer names;      /* as they will be given, in the order of finding */
    VECTOR(size_t) positions; /* of each in `names` */
    double zip_seconds;
    bool has_failed;
};

static void add(struct listing *listing, uint8_t type, const char *name, const char *arch,
                const char *suffix)
{
    char entry[1 + NAME_MAX + 1];
    if (!format_array(entry, "%c%s%s%s%s", type, name, arch[0] ? "." : "", arch, suffix))
        return;
    listing->has_failed |= !vector_push(&listing->positions, listing->names.size);
    buffer_append(&listing->names, entry, strlen(entry) + 1);
}

/* A file with no names of its own is shown only if its debug file is at hand. */
static bool has_debug_file(const struct listing *listing, const char *name)
{
    CLEANUP(answer_deinit) struct answer answer;
    char subject[PATH_MAX];
    format_array(subject, "%s/%s", listing->folder, name);
    return peek(listing->resolver, listing->caller, subject, false, &answer) && answer.quality;
}

static void add_slices(struct listing *listing, uint8_t type, const char *name,
                       const slice_list *slices)
{
    struct error ignored;
    const bool is_single = slice_select(slices, &(struct slice_selector){0}, &ignored) != NULL;
    VECTOR_EACH (slice, slices) {
        struct slice_selector selector = {0};
        memcpy(selector.arch, slice->arch, sizeof selector.arch);
        if (slice->has_code && slice_select(slices, &selector, &ignored) == slice &&
            (slice->has_dwarf || slice->has_some_names || has_debug_file(listing, name)))
            add(listing, type, name, is_single ? "" : slice->arch, ".gsym");
    }
}

static void look_into_zip(struct listing *listing, const struct found *zip, slice_list *slices)
{
    const char *name = path_basename(zip->path);
    const double start = clock_seconds();
    if ((strcasestr(name, "dsym") || strcasestr(name, "xcarchive")) &&
        (uint64_t)zip->status.st_size <= MAX_LISTED_ZIP_SIZE && listing->zip_seconds < ZIP_SECONDS)
        packed_list_at_once(listing->resolver, zip, slices);
    listing->zip_seconds += clock_seconds() - start;
}

static void add_entry(struct listing *listing, const char *name)
{
    const struct view *view = &listing->location.view;
    CLEANUP(found_close) struct found found = FOUND_NOTHING;
    CLEANUP(contents_deinit) struct contents contents = {0};
    char path[PATH_MAX];
    struct error ignored;
    if (!format_array(path, "%s/%s", listing->location.path, name))
        return;
    rights_begin_series();
    const bool exists = view_find(view, path, &found, &ignored);
    const bool is_folder = exists && S_ISDIR(found.status.st_mode);
    const bool may_be_binary = exists && (!is_folder || is_bundle_name(found.path));
    const bool is_binary = may_be_binary && contents_list(view, &found, &contents, &ignored);
    rights_end_series();
    const uint8_t type = found.is_link ? DT_LNK : DT_REG;
    if (is_folder)
        add(listing, found.is_link ? DT_LNK : DT_DIR, name, "", "");
    if (!is_binary)
        return;
    if (contents.is_packed && ends_with_any_case(found.path, ".zip"))
        look_into_zip(listing, &found, &contents.slices);
    else if (contents.is_packed && is_packed_name(found.path))
        add(listing, type, name, "", ".gsym");
    add_slices(listing, type, name, &contents.slices);
}

static bool is_left_out(const struct listing *listing, const char *name)
{
    static const char *const top_names[] = {"proc", "sys", "dev", ".gsymfs"};
    for (size_t i = 0; !listing->location.path[0] && i < COUNT_OF(top_names); i++)
        if (strcmp(name, top_names[i]) == 0)
            return true;
    return false;
}

static bool list_location(struct listing *listing, struct error *error)
{
    CLEANUP(found_close) struct found folder = FOUND_NOTHING;
    CLEANUP(string_list_deinit) string_list names = {0};
    const struct location *location = &listing->location;
    if (location->kind == LOCATION_PROCESS) {
        add(listing, DT_REG, "exe", "", ".gsym");
        add(listing, DT_DIR, "root", "", "");
    }
    if (location->kind != LOCATION_IN_TREE)
        return true;
    if (!view_find(&location->view, location->path, &folder, error) ||
        !view_list(&location->view, &folder, &names, error))
        return false;
    VECTOR_EACH (name, &names)
        if (!is_left_out(listing, *name))
            add_entry(listing, *name);
    return true;
}

static bool list_paths(struct listing *listing, struct error *error)
{
    caller_identify(listing->caller);
    const bool is_listed = location_open(&listing->location, listing->resolver, listing->caller,
                                         listing->folder, error) &&
                           list_location(listing, error);
    location_close(&listing->location);
    return is_listed;
}

/* A debug folder also files what gives no GSYM, such as dwz's common files and dangling links. */
static bool is_served(const struct listing *listing, const char *id)
{
    CLEANUP(answer_deinit) struct answer answer;
    if (peek(listing->resolver, listing->caller, id, false, &answer))
        return answer.quality != 0;
    return exists_despite(&answer.error);
}

static void list_top(struct listing *listing)
{
    struct resolver *resolver = listing->resolver;
    CLEANUP(string_list_deinit) string_list ids = {0};
    struct error ignored;
    discovery_list_ids(resolver->discovery, &ids);
    const size_t checked = ids.count <= MAX_CHECKED_IDS ? ids.count : 0;
    cache_list_ids(resolver->cache, resolver->options, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        const char *id = ids.items[i];
        if (strlen(id) >= BUILD_ID_MIN_DIGITS && (i >= checked || is_served(listing, id)))
            add(listing, DT_REG, id, "", ".gsym");
    }
    add(listing, DT_DIR, path_basename(CONTROL_FOLDER), "", "");
    if (!resolver->settings->hide_paths)
        list_paths(listing, &ignored);
}

static bool gather(struct listing *listing, struct error *error)
{
    add(listing, DT_DIR, ".", "", "");
    add(listing, DT_DIR, "..", "", "");
    if (strcmp(listing->folder, CONTROL_FOLDER) == 0) {
        add(listing, DT_REG, "status", "", "");
        add(listing, DT_REG, "metrics", "", "");
        add(listing, DT_REG, "misses", "", "");

    } else if (strcmp(listing->folder, LINES_FOLDER) == 0) {
        add(listing, DT_DIR, DEBUG_TREE, "", "");
        add(listing, DT_DIR, SERVER_TREE, "", "");
    } else if (!listing->folder[0]) {
        list_top(listing);
    } else if (!path_is_within(listing->folder, LINES_FOLDER) && !list_paths(listing, error)) {
        return false;
    }
    return (!listing->has_failed && !listing->names.failed) || fail_memory(error);
}

/*
 * Of equal names, the one that was found first is the one that a lookup gives: an ID comes before a
 * path, and the binary "x" before the folder "x.gsym".
 */
static int compare_names(const void *left_pointer, const void *right_pointer, void *names)
{
    const size_t left = *(const size_t *)left_pointer;
    const size_t right = *(const size_t *)right_pointer;
    const char *texts = (const char *)names + 1;
    return strcmp(texts + left, texts + right) ?: compare_numbers(left, right);
}

bool list_folder(struct resolver *resolver, struct caller *caller, const char *folder,
                 struct buffer *names, struct error *error)
{
    struct listing listing = {.resolver = resolver, .caller = caller, .folder = folder};
    const bool is_gathered = gather(&listing, error);
    if (is_gathered && listing.positions.count) {
        qsort_r(listing.positions.items, listing.positions.count, sizeof(size_t), compare_names,
                listing.names.data);
        const char *previous = NULL;
        VECTOR_EACH (position, &listing.positions) {
            const char *entry = (const char *)listing.names.data + *position;
            if (!previous || strcmp(previous + 1, entry + 1) != 0)
                buffer_append(names, entry, strlen(entry) + 1);
            previous = entry;
        }
    }
    vector_deinit(&listing.positions);
    buffer_deinit(&listing.names);
    return is_gathered && (!names->failed || fail_memory(error));
}
