#include "fs/tools/batch/inputs.h"

#include "convert/base/text.h"
#include "discovery/files/walk.h"

#include <stdio.h>

struct gathering {
    input_list *inputs;
    const char *operand;
    bool is_recursive;
    const char *arch;
    size_t entries_seen;
};

enum input_kind input_kind_of(const struct slice_summary *slice)
{
    if (slice->has_dwarf)
        return slice->has_stubs ? INPUT_DWARF_AND_STUBS : INPUT_DWARF;
    return slice->has_stubs ? INPUT_STUBS : INPUT_OTHER;
}

void input_list_deinit(input_list *inputs)
{
    VECTOR_EACH (item, inputs) {
        free(item->path);
        free(item->name);
        free(item->origin);
        free(item->fault);
    }
    vector_deinit(inputs);
}

static void add_item(const struct gathering *gathering, const char *path,
                     const struct slice_summary *slice, const char *suffix)
{
    const size_t skipped = strlen(gathering->operand);
    const char *name =
        path[skipped] ? path + skipped + strspn(path + skipped, "/") : path_basename(path);
    char real[PATH_MAX];
    if ((strcmp(name, ".") == 0 || strcmp(name, "..") == 0) && realpath(path, real))
        name = path_basename(real);
    struct input_item item = {.path = strdup(path),
                              .kind = slice ? input_kind_of(slice) : INPUT_OTHER};
    format_array(item.slice.arch, "%s", slice ? slice->arch : gathering->arch ?: "");
    if (slice)
        item.slice.id = slice->id;
    if (!item.path || asprintf(&item.name, "%s%s%s", name, suffix[0] ? "." : "", suffix) < 0 ||
        !vector_push(gathering->inputs, item))
        free(item.path);
}

static void add_fault(const struct gathering *gathering, const char *path,
                      const struct error *error)
{
    const size_t count = gathering->inputs->count;
    add_item(gathering, path, NULL, "unreadable");
    struct error *copy = gathering->inputs->count > count ? malloc(sizeof *copy) : NULL;
    if (copy) {
        *copy = *error;
        if (!starts_with(error->message, path))
            error_prefix(copy, path);
        vector_last(gathering->inputs)->fault = copy;
    }
}

static void add_slices(const struct gathering *gathering, const char *path,
                       const slice_list *slices)
{
    VECTOR_EACH (slice, slices) {
        bool is_alone = true;
        bool is_only_of_arch = true;
        bool is_repeat = false;
        VECTOR_EACH (other, slices) {
            const bool is_same =
                other == slice || (slice->id.size && build_id_equal(&slice->id, &other->id));
            is_repeat |= is_same && other < slice;
            is_alone &= is_same;
            is_only_of_arch &= is_same || strcmp(slice->arch, other->arch) != 0;
        }
        if (!is_repeat && slice->has_code &&
            (!gathering->arch || arch_is_named(slice->arch, gathering->arch)))
            add_item(gathering, path, slice,
                     is_alone          ? ""
                     : is_only_of_arch ? slice->arch
                                       : build_id_format(&slice->id).digits);
    }
}

static enum walk_choice visit(void *context, const char *path, struct found *found)
{
    struct gathering *gathering = context;
    const bool is_named = gathering->entries_seen++ == 0;
    if (S_ISDIR(found->status.st_mode) && !is_bundle_name(path) && gathering->is_recursive)
        return WALK_ON;
    CLEANUP(contents_deinit) struct contents contents = {0};
    CLEANUP(source_unmap) struct source source = {0};
    struct error error;
    bool is_listed = contents_list(&(struct view){0}, found, &contents, &error);
    if (is_listed && contents.is_packed && (is_named || is_packed_name(path)))
        is_listed = source_map(&source, found->descriptor, &error) &&
                    container_list(&source, &contents.slices, NULL, &error);
    const size_t count = gathering->inputs->count;
    if (is_listed)
        add_slices(gathering, path, &contents.slices);
    if (error.kind == ERROR_NOT_FOUND ? !is_listed && (is_named || is_bundle_name(path))
                                      : error.kind != ERROR_NONE)
        add_fault(gathering, path, &error);
    else if (is_named && gathering->inputs->count == count)
        add_item(gathering, path, NULL, "");
    return WALK_SKIP;
}

void input_list_add(input_list *inputs, const char *operand, bool is_recursive, const char *arch)
{
    char path[PATH_MAX];
    format_array(path, "%s", operand);
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/'; size--)
        path[size - 1] = 0;
    struct gathering gathering = {inputs, path, is_recursive, arch, 0};
    walk_tree(&(struct view){0}, path, visit, &gathering);
    if (gathering.entries_seen == 0)
        add_item(&gathering, path, NULL, "");
}

void input_list_add_slices(input_list *inputs, const char *path, const slice_list *slices)
{
    add_slices(&(struct gathering){.inputs = inputs, .operand = path}, path, slices);
}

void input_list_add_fault(input_list *inputs, const char *path, const struct error *error)
{
    add_fault(&(struct gathering){.inputs = inputs, .operand = path}, path, error);
}
