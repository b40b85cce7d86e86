#include "fs/symbolize/process.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/live.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/sysmacros.h>

#define MAX_MAPS_SIZE (256 * MIB)

enum { DECIMAL = 10, HEXADECIMAL = 16 };

void process_deinit(struct process *process)
{
    buffer_deinit(&process->maps);
    vector_deinit(&process->mappings);
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE   PATH" */
static struct mapping parse_mapping(char *at)
{
    struct mapping mapping = {.start = strtoull(at, &at, HEXADECIMAL)};
    mapping.end = strtoull(at + strspn(at, "-"), &at, HEXADECIMAL);
    at += strspn(at, " ");
    mapping.offset = strtoull(at + strcspn(at, " "), &at, HEXADECIMAL);
    const uint32_t major_number = (uint32_t)strtoul(at, &at, HEXADECIMAL);
    const uint32_t minor_number = (uint32_t)strtoul(at + strspn(at, ":"), &at, HEXADECIMAL);
    mapping.device = makedev(major_number, minor_number);
    mapping.inode = strtoull(at, &at, DECIMAL);
    mapping.path = at + strspn(at, " ");
    return mapping;
}

bool process_read(struct process *process, struct error *error)
{
    char path[32];
    format_array(path, "/proc/%d/maps", process->number);
    process->maps.size = process->mappings.count = 0;
    if (!read_file(AT_FDCWD, path, MAX_MAPS_SIZE, &process->maps))
        return errno == ENOENT
                   ? fail(error, ERROR_NOT_FOUND, "there is no process %d", process->number)
                   : fail_errno(error, "%s", path);
    for (char *rest = (char *)process->maps.data, *line; (line = strsep(&rest, "\n")) && line[0];)
        if (!vector_push(&process->mappings, parse_mapping(line)))
            return fail_memory(error);
    return process->mappings.count ||
           fail(error, ERROR_NOT_FOUND, "process %d has ended, or is a thread of the kernel",
                process->number);
}

static bool is_vdso(const struct mapping *mapping)
{
    return strcmp(mapping->path, "[vdso]") == 0;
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
    const bool is_there = !ends_with(mapping->path, " (deleted)") &&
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

bool process_locate(struct process *process, uint64_t address, const struct mapping **found,
                    uint64_t *linked, struct error *error)
{
    const size_t count =
        count_up_to(process->mappings.items, process->mappings.count, start, address);
    struct mapping *mapping = count ? &process->mappings.items[count - 1] : NULL;
    *found = NULL;
    if (!mapping || address >= mapping->end || (mapping->path[0] != '/' && !is_vdso(mapping)))
        return true;
    if (!mapping->module) {
        char name[PATH_MAX];
        if (is_vdso(mapping))
            format_array(name, "/proc/%d/" VDSO_NAME, process->number);
        else
            name_file(process->number, mapping, name);
        mapping->module =
            modules_get(process->modules, &(struct module_request){.path = name}, error);
    }
    const uint64_t offset = mapping->offset + (address - mapping->start);
    if (!mapping->module || !module_address_of_offset(mapping->module, offset, linked, error))
        return error->kind == ERROR_NOT_FOUND;
    *found = mapping;
    return true;
}
