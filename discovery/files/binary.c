#include "discovery/files/binary.h"

#include "convert/base/text.h"
#include "convert/object/formats.h"
#include "convert/object/macho.h"
#include "discovery/files/walk.h"

#include <strings.h>

#define DWARF_FOLDER "/Contents/Resources/DWARF"

enum { MAX_BUNDLE_ENTRIES = 1 << 17 };

void binary_close(struct binary *binary)
{
    found_close(&binary->file);
}

bool is_bundle_name(const char *path)
{
    return ends_with_any_case(path, ".dSYM") || ends_with_any_case(path, ".xcarchive");
}

bool is_packed_name(const char *path)
{
    static const char *const kinds[] = {".ko", ".so", ".o", ".debug", ".dwarf"};
    static const char *const packings[] = {".xz", ".zst", ".gz"};
    for (size_t i = 0; i < COUNT_OF(kinds) * COUNT_OF(packings); i++) {
        char suffix[16];
        format_array(suffix, "%s%s", kinds[i / COUNT_OF(packings)],
                     packings[i % COUNT_OF(packings)]);
        if (ends_with_any_case(path, suffix))
            return true;
    }
    return ends_with_any_case(path, ".zip");
}

void contents_deinit(struct contents *contents)
{
    vector_deinit(&contents->slices);
    string_list_deinit(&contents->paths);
}

static bool list_file(const struct view *view, struct found *file, struct contents *contents,
                      char *debuglink, struct error *error)
{
    if (!view_reopen(view, file, error))
        return false;
    struct source_ends ends;
    const struct source source =
        source_with_ends(file->descriptor, (uint64_t)file->status.st_size, &ends);
    enum container_kind kind;
    if (!container_identify(&source, &kind, error))
        return false;
    error->kind = ERROR_NONE;
    contents->is_packed = container_is_packed(kind);
    return contents->is_packed || container_list(&source, &contents->slices, debuglink, error);
}

struct bundle_walk {
    const struct view *view;
    struct contents *contents;
    struct error *error;
    uint32_t entries;
};

static bool is_in_dwarf_folder(const char *path)
{
    const struct text folder = path_directory(path);
    const size_t size = strlen(DWARF_FOLDER);
    return folder.size >= size &&
           strncasecmp(folder.data + folder.size - size, DWARF_FOLDER, size) == 0;
}

/* Junk beside the real file is passed over, and explains the failure only if it is damaged. */
static enum walk_choice visit_member(void *context, const char *path, struct found *found)
{
    struct bundle_walk *walk = context;
    struct contents *contents = walk->contents;
    if (++walk->entries > MAX_BUNDLE_ENTRIES)
        return WALK_STOP;
    if (!S_ISREG(found->status.st_mode) || !is_in_dwarf_folder(path))
        return WALK_ON;
    struct error error;
    if (!list_file(walk->view, found, contents, NULL, &error) && error.kind != ERROR_NOT_FOUND) {
        *walk->error = error;
        error_prefix(walk->error, path_basename(path));
    }
    contents->is_packed = false;
    while (contents->paths.count < contents->slices.count)
        if (!string_list_add(&contents->paths, text_of(path)))
            contents->slices.count--;
    return WALK_ON;
}

/* A bundle's own DWARF folder is what it means. Without one, it means the bundles inside it. */
static bool list_bundle(const struct view *view, const char *path, struct contents *contents,
                        struct error *error)
{
    struct bundle_walk walk = {view, contents, error, 0};
    char own[PATH_MAX];
    error->kind = ERROR_NONE;
    if (format_array(own, "%s" DWARF_FOLDER, path))
        walk_tree(view, own, visit_member, &walk);
    if (contents->slices.count == 0 && is_bundle_name(path))
        walk_tree(view, path, visit_member, &walk);
    if (contents->slices.count == 0 && error->kind == ERROR_NONE)
        error_set(error, ERROR_NOT_FOUND,
                  is_bundle_name(path) ? "the bundle has no Mach-O file in Contents/Resources/DWARF"
                                       : "a folder, not a file or a dSYM bundle");
    return contents->slices.count != 0;
}

bool contents_list(const struct view *view, struct found *found, struct contents *contents,
                   struct error *error)
{
    return S_ISDIR(found->status.st_mode) ? list_bundle(view, found->path, contents, error)
                                          : list_file(view, found, contents, NULL, error);
}

/* "App" for "App.dSYM" and "App.app.dSYM". */
static bool is_named_after(const char *member, const char *bundle)
{
    const size_t size = strlen(path_basename(member));
    return strncmp(path_basename(bundle), path_basename(member), size) == 0 &&
           path_basename(bundle)[size] == '.';
}

/* Replaces the bundle with its file that holds the selected object. */
static bool enter_bundle(const struct view *view, const struct slice_selector *selector,
                         struct found *found, struct error *error)
{
    CLEANUP(contents_deinit) struct contents contents = {0};
    if (!list_bundle(view, found->path, &contents, error))
        return false;
    const struct slice_summary *slice = slice_select(&contents.slices, selector, error);
    const char *member = slice ? contents.paths.items[slice - contents.slices.items] : NULL;
    VECTOR_EACH (path, &contents.paths)
        if (!member && !selector->id.size && is_named_after(*path, found->path))
            member = *path;
    found_close(found);
    return member && view_find(view, member, found, error);
}

bool binary_select(const struct view *view, const struct slice_selector *selector,
                   struct binary *binary, struct error *error)
{
    CLEANUP(contents_deinit) struct contents contents = {0};
    if (S_ISDIR(binary->file.status.st_mode) && !enter_bundle(view, selector, &binary->file, error))
        return false;
    if (!list_file(view, &binary->file, &contents, binary->debuglink, error))
        return false;
    found_identity(&binary->file, binary->identity);
    binary->is_packed = contents.is_packed;
    if (contents.is_packed) {
        binary->slice =
            (struct slice_summary){.id = selector->id, .has_code = true, .has_dwarf = true};
        memcpy(binary->slice.arch, selector->arch, sizeof selector->arch);
        return true;
    }
    const struct slice_summary *slice = slice_select(&contents.slices, selector, error);
    if (slice)
        binary->slice = *slice;
    return slice != NULL;
}

bool binary_open(const struct view *view, const char *path, const struct slice_selector *selector,
                 struct binary *binary, struct error *error)
{
    *binary = BINARY_NOTHING;
    rights_begin_series();
    const bool opened =
        view_find(view, path, &binary->file, error) && binary_select(view, selector, binary, error);
    rights_end_series();
    return opened;
}

bool binary_read_headers(const struct binary *binary, struct object *object)
{
    const struct source whole =
        source_of_descriptor(binary->file.descriptor, (uint64_t)binary->file.status.st_size);
    struct source parts[MAX_UNIVERSAL_SLICES] = {whole};
    size_t count = 1;
    enum container_kind kind;
    struct error ignored;
    if (!container_identify(&whole, &kind, &ignored) || container_is_packed(kind) ||
        (kind == CONTAINER_UNIVERSAL && !macho_universal_slices(&whole, parts, &count, &ignored)))
        return false;
    for (size_t i = 0; i < count; i++) {
        object_deinit(object);
        if (object_init(object, &parts[i], &ignored) &&
            build_id_equal(&object->id, &binary->slice.id) &&
            strcmp(object->arch, binary->slice.arch) == 0)
            return true;
    }
    return false;
}

void binary_as_input(const struct binary *binary, struct input_file *file)
{
    *file = (struct input_file){.descriptor = binary->file.descriptor,
                                .modified = binary->file.status.st_mtime,
                                .origin = binary->origin};
    memcpy(file->path, binary->file.path, sizeof file->path);
}
