#include "fs/symbolize/process.h"

#include "convert/base/text.h"
#include "discovery/files/live.h"
#include "discovery/files/proc.h"

#include <errno.h>
#include <inttypes.h>

/* All zeros until it is needed. */
struct opened_mapping {
    struct module *module;
    struct archive_member part; /* of the file, that the module is */
};

void process_deinit(struct process *process)
{
    maps_deinit(&process->maps);
    load_list_deinit(&process->loads);
    vector_deinit(&process->opened);
    jit_map_deinit(&process->jit);
}

bool process_read(struct process *process, struct error *error)
{
    process->thread = living_thread_of(process->number);
    process->is_jit_read = false;
    if (!maps_read(&process->maps, process->thread))
        return errno == ENOENT
                   ? fail(error, ERROR_NOT_FOUND, "there is no process %d", process->number)
                   : fail_errno(error, "/proc/%d/maps", process->number);
    if (!vector_resize(&process->opened, process->maps.mappings.count) ||
        !loads_find(&process->loads, &process->maps))
        return fail_memory(error);
    VECTOR_EACH (opened, &process->opened)
        *opened = (struct opened_mapping){0};
    return process->opened.count ||
           fail(error, ERROR_NOT_FOUND, "process %d has ended, or is a thread of the kernel",
                process->number);
}

static bool is_mapped_file(const char *path, const struct mapping *mapping, struct stat *status)
{
    return stat(path, status) == 0 && status->st_ino == mapping->inode;
}

/*
 * The plainest name that leads to the very file. On an overlay and on Btrfs the mapping shows
 * another device than stat does, so the file is compared with the one in the process's own root.
 */
static void name_file(pid_t process, const struct mapping *mapping, char name[PATH_MAX])
{
    struct stat theirs;
    struct stat ours;
    const bool is_there = !ends_with(mapping->path, DELETED_MARK) &&
                          format_into(name, PATH_MAX, "/proc/%d/root%s", process, mapping->path) &&
                          is_mapped_file(name, mapping, &theirs);
    if (is_mapped_file(mapping->path, mapping, &ours) &&
        (ours.st_dev == mapping->device || (is_there && ours.st_dev == theirs.st_dev))) {
        format_into(name, PATH_MAX, "%s", mapping->path);
        return;
    }
    if (is_there)
        return;
    /* Unlike map_files, this needs no privilege. */
    format_into(name, PATH_MAX, "/proc/%d/exe", process);
    if (!is_mapped_file(name, mapping, &ours) || ours.st_dev != mapping->device)
        format_into(name, PATH_MAX, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, process,
                    mapping->start, mapping->end);
}

bool process_name_file(const struct process *process, const struct mapping *mapping,
                       char name[PATH_MAX])
{
    if (mapping_is_vdso(mapping))
        return format_into(name, PATH_MAX, "/proc/%d/" VDSO_NAME, process->number);
    if (mapping->path[0] != '/' || is_anonymous(mapping))
        return false;
    name_file(process->thread, mapping, name);
    return true;
}

/* The module that holds an offset in the mapping's file. NULL on failure. */
static const struct opened_mapping *open_mapping(struct process *process,
                                                 const struct mapping *mapping, uint64_t offset,
                                                 struct error *error)
{
    struct opened_mapping *opened = &process->opened.items[mapping - process->maps.mappings.items];
    if (opened->module && offset - opened->part.offset < opened->part.size)
        return opened;
    char name[PATH_MAX];
    *opened = (struct opened_mapping){.part.size = UINT64_MAX};
    if (!process_name_file(process, mapping, name))
        error_set(error, ERROR_NOT_FOUND, "it is in no file");
    else if (is_mapped_archive(mapping->path, name))
        opened->module = modules_get_member(process->modules, name, offset, &opened->part, error);
    else
        opened->module =
            modules_get(process->modules, &(struct module_request){.path = name}, error);
    return opened->module ? opened : NULL;
}

static bool locate_in_file(struct process *process, const struct mapping *mapping, uint64_t address,
                           struct process_place *place, struct error *error)
{
    const uint64_t offset = mapping->offset + (address - mapping->start);
    const struct opened_mapping *opened = open_mapping(process, mapping, offset, error);
    uint64_t linked = 0;
    if (!opened ||
        !module_address_of_offset(opened->module, offset - opened->part.offset, &linked, error))
        return error->kind == ERROR_NOT_FOUND;
    *place =
        (struct process_place){.module = opened->module, .path = mapping->path, .linked = linked};
    return true;
}

static bool locate_in_moved_code(struct process *process, const struct mapping *mapping,
                                 uint64_t address, struct process_place *place, struct error *error)
{
    const struct load *load = load_with_code(&process->loads, mapping);
    if (!load)
        return true;
    const struct mapping *host = &process->maps.mappings.items[load->last];
    const struct opened_mapping *opened = open_mapping(process, host, host->offset, error);
    if (!opened)
        return error->kind == ERROR_NOT_FOUND;
    uint64_t linked = 0;
    if (load_locate(load, opened->module, address, &linked))
        *place =
            (struct process_place){.module = opened->module, .path = host->path, .linked = linked};
    return true;
}

static bool locate_in_jit_map(struct process *process, uint64_t address,
                              struct process_place *place, struct error *error)
{
    struct jit_map *map = &process->jit;
    if (!process->is_jit_read) {
        process->is_jit_sound = jit_map_update(map, process->thread, &process->jit_failure);
        process->is_jit_read = true;
    }
    if (!process->is_jit_sound) {
        *error = process->jit_failure;
        return false;
    }
    const struct jit_function *function = NULL;
    if (!jit_map_find(map, address, &function, error))
        return false;
    if (function)
        *place = (struct process_place){.function = function, .path = map->path, .linked = address};
    return true;
}

/* Some JITs map a memory file twice, to write and to run. A library may be loaded from one too. */
static bool may_be_jit_code(const struct mapping *mapping)
{
    return mapping->is_code && (is_anonymous(mapping) || starts_with(mapping->path, "/memfd:"));
}

/* The map may have lines for code that has gone, so it has no say where a module is. */
bool process_locate(struct process *process, uint64_t address, struct process_place *place,
                    struct error *error)
{
    const size_t count =
        count_up_to(process->maps.mappings.items, process->opened.count, start, address);
    const struct mapping *mapping = count ? &process->maps.mappings.items[count - 1] : NULL;
    *place = (struct process_place){0};
    if (!mapping || address >= mapping->end)
        return true;
    const bool is_sound = is_anonymous(mapping)
                              ? locate_in_moved_code(process, mapping, address, place, error)
                              : locate_in_file(process, mapping, address, place, error);
    if (place->module || !may_be_jit_code(mapping))
        return is_sound;
    return locate_in_jit_map(process, address, place, error) && (is_sound || place->function);
}
