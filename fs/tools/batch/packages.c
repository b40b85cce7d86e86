#include "fs/tools/batch/packages.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "convert/belonging.h"
#include "convert/object/package.h"
#include "discovery/search/layouts.h"

#include "fs/resolve/results/record.h"
#include "fs/tools/files/temporary_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

static bool make_tree(struct packages *packages, struct error *error)
{
    int ends[2];
    if (!make_temporary_folder(packages->tree, error))
        return false;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot make a pipe");
    packages->cleaner = fork();
    if (packages->cleaner == 0) {
        setsid();
        close(ends[1]);
        TEMP_FAILURE_RETRY(read(ends[0], &(char){0}, 1));
        remove_temporary_folder(packages->tree);
        _exit(EXIT_SUCCESS);
    }
    close(ends[0]);
    packages->tether = ends[1];
    return packages->cleaner > 0 || fail_errno(error, "cannot start a process");
}

void packages_deinit(struct packages *packages)
{
    input_list_deinit(&packages->found);
    if (packages->cleaner <= 0)
        return;
    close(packages->tether);
    waitpid(packages->cleaner, NULL, 0);
}

static bool copy_part(const struct source *part, const char *path)
{
    char folder[PATH_MAX];
    format_array(folder, "%.*s", TEXT_ARGUMENTS(path_directory(path)));
    make_directories(folder, S_IRWXU);
    CLEANUP(close_descriptor)
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    off_t offset = (off_t)part->origin;
    for (uint64_t left = part->size; left;) {
        const ssize_t size = file < 0 ? -1 : sendfile(file, part->descriptor, &offset, left);
        if (size <= 0)
            return false;
        left -= (uint64_t)size;
    }
    return true;
}

static bool add_item(input_list *items, const char *path, const struct slice_summary *slice,
                     const char *origin, struct error *error)
{
    struct input_item item = {.path = strdup(path),
                              .origin = strdup(origin),
                              .slice.id = slice->id,
                              .kind = input_kind_of(slice)};
    format_array(item.slice.arch, "%s", slice->arch);
    if (item.path && item.origin && vector_push(items, item))
        return true;
    free(item.path);
    free(item.origin);
    return fail_memory(error);
}

static void read_record(const char *path, const struct build_id *id, struct image *record)
{
    CLEANUP(binary_close) struct binary binary;
    struct error ignored;
    if (binary_open(&(struct view){0}, path, &(struct slice_selector){.id = *id}, &binary,
                    &ignored))
        record_of_binary(record, &binary);
}

static bool is_same_build(const char *path, const char *other, const struct build_id *id)
{
    CLEANUP(image_deinit) struct image first = {0};
    CLEANUP(image_deinit) struct image second = {0};
    struct error ignored;
    read_record(path, id, &first);
    read_record(other, id, &second);
    return check_belonging(&(struct evidence){.image = &first},
                           &(struct evidence){.image = &second}, &ignored);
}

/* A dwz file has no code, and need not have .debug_info. */
static bool file_by_id(struct packages *packages, const struct source *part,
                       const struct slice_summary *slice, const char *origin, input_list *inputs,
                       struct error *error)
{
    const bool is_debug_file = slice->has_dwarf || !slice->has_code ||
                               ends_with(origin, ".debug)") ||
                               strstr(path_basename(origin), ".debug.");
    char path[PATH_MAX];
    char repeat[PATH_MAX];
    if (slice->id.size * 2 < BUILD_ID_MIN_DIGITS) {
        packages->without_id += slice->has_code;
        return true;
    }
    layout_path(is_debug_file ? LAYOUT_GDB : LAYOUT_GDB_BINARY, packages->tree, &slice->id, path);
    struct stat earlier;
    const bool is_repeat =
        stat(path, &earlier) == 0 && format_array(repeat, "%s.%zu", path, inputs->count);
    if (!copy_part(part, is_repeat ? repeat : path))
        return fail_errno(error, "%s: cannot write", path);
    if (!is_repeat)
        return !slice->has_code || add_item(&packages->found, path, slice, origin, error);
    /* Another build is added too, so that the ID is known to be ambiguous. Of one, the larger
     * stays. */
    if (!is_same_build(path, repeat, &slice->id))
        return add_item(inputs, repeat, slice, origin, error);
    return (part->size > (uint64_t)earlier.st_size ? rename(repeat, path) : unlink(repeat)) == 0 ||
           fail_errno(error, "%s: cannot write", path);
}

/* One damaged member does not spoil the others. */
static bool file_member(struct packages *packages, const struct source *part, const char *origin,
                        input_list *inputs, struct error *error)
{
    CLEANUP(slice_list_deinit) slice_list slices = {0};
    enum container_kind kind;
    if (!container_identify(part, &kind, error) || container_is_packed(kind))
        return true;
    if (!container_list(part, &slices, NULL, error) && error->kind != ERROR_NOT_FOUND)
        input_list_add_fault(inputs, origin, error);
    VECTOR_EACH (slice, &slices)
        if (!file_by_id(packages, part, slice, origin, inputs, error))
            return false;
    return true;
}

static void add_member_fault(const struct source *message, const char *origin, uint64_t kind,
                             input_list *inputs)
{
    struct error fault = {.kind = (enum error_kind)kind};
    if (!read_all_at(message->descriptor, fault.message,
                     MIN(message->size, sizeof fault.message - 1), message->origin))
        error_set_errno(&fault, "cannot read the worker's output");
    input_list_add_fault(inputs, origin, &fault);
}

/* What has been filed gives its room back at once. */
bool packages_file(struct packages *packages, const struct work *work, const char *package,
                   input_list *inputs, struct error *error)
{
    const struct source whole = source_of_descriptor(work->output, work->size);
    struct package_member member;
    for (uint64_t offset = 0; offset < work->size; offset += member.size) {
        if (!read_all_at(work->output, &member, sizeof member, offset) ||
            !fits_within(offset + sizeof member, member.size, work->size) ||
            member.fault >= ERROR_KIND_COUNT)
            return fail(error, ERROR_CRASHED, "the worker's output is malformed");
        offset += sizeof member;
        char origin[PATH_MAX];
        format_array(origin, "%s(%.*s)", package, PATH_MAX, member.name);
        const struct source part = source_part(&whole, offset, member.size);
        if (member.fault != ERROR_NONE)
            add_member_fault(&part, origin, member.fault, inputs);
        else if (!file_member(packages, &part, origin, inputs, error))
            return false;
        fallocate(work->output, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                  (off_t)member.size);
    }
    return work->size || fail(error, ERROR_NOT_FOUND, "the package holds no ELF or Mach-O file");
}

static bool unpack_in_worker(const struct packages *packages, struct work *work,
                             struct error *error)
{
    struct budget budget;
    struct workers workers;
    budget_init(&budget);
    budget_set_limits(&budget, 1, 1, available_memory());
    const bool is_done = workers_init(&workers, packages->settings, &budget, error) &&
                         workers_run(&workers, work, error);
    workers_deinit(&workers);
    budget_deinit(&budget);
    return is_done;
}

bool packages_take(struct packages *packages, const char *operand, input_list *inputs)
{
    CLEANUP(found_close) struct found file;
    struct error error;
    if (!view_open(&(struct view){0}, operand, &file, &error))
        return false;
    const struct source source =
        source_of_descriptor(file.descriptor, (uint64_t)file.status.st_size);
    if (!S_ISREG(file.status.st_mode) || !is_package(&source, operand))
        return false;
    CLEANUP(work_deinit) struct work work;
    work_init(&work, WORK_UNPACK, file.descriptor, operand);
    if (!(packages->cleaner > 0 || make_tree(packages, &error)) ||
        !unpack_in_worker(packages, &work, &error) ||
        !packages_file(packages, &work, file.path, inputs, &error))
        input_list_add_fault(inputs, operand, &error);
    return true;
}

static bool has_other_file(const struct packages *packages, const struct input_item *item,
                           enum layout layout)
{
    char path[PATH_MAX];
    layout_path(layout, packages->tree, &item->slice.id, path);
    return strcmp(path, item->path) != 0 && access(path, F_OK) == 0;
}

/* A binary stands for its debug file, which it finds, because it has offsets and stubs too. */
void packages_list(struct packages *packages, input_list *inputs)
{
    VECTOR_EACH (item, &packages->found) {
        if (has_other_file(packages, item, LAYOUT_GDB))
            item->kind = INPUT_DWARF_AND_STUBS;
        if (!has_other_file(packages, item, LAYOUT_GDB_BINARY) && vector_push(inputs, *item))
            *item = (struct input_item){0};
    }
}
