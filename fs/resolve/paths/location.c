#include "fs/resolve/paths/location.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/live.h"
#include "discovery/files/maps.h"
#include "discovery/files/mounts.h"
#include "discovery/files/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <unistd.h>

#define MAPPINGS "map_files"
#define HEX_DIGITS "0123456789abcdefABCDEF"

enum { MAX_PID_DIGITS = 9, DECIMAL = 10, HEXADECIMAL = 16 };

bool may_use_paths(const struct resolver *resolver, const struct caller *caller,
                   struct error *error)
{
    if (resolver->settings->no_paths)
        return fail(error, ERROR_NOT_FOUND, "this mount serves IDs only (--no-paths)");
    if (caller->is_this_daemon)
        return fail(error, ERROR_NOT_FOUND, "the path leads back into the mount");
    return caller->has_same_root || resolver->settings->root ||
           fail(error, ERROR_NOT_FOUND,
                "this caller is in another container or root than gsymfs, so a path could mean "
                "another file; ask by build ID, or mount with --root");
}

void location_close(struct location *location)
{
    close_descriptor(&location->process);
    close_descriptor(&location->root);
}

/* The kernel checks that the caller may inspect the process, as if it had asked by itself. */
static int open_as_caller(const struct view *view, int folder, const char *name,
                          struct error *error)
{
    if (!rights_assume(view->caller, view->own, error))
        return -1;
    const int descriptor = openat(folder, name, O_PATH | O_CLOEXEC);
    rights_restore(view->caller, view->own);
    if (descriptor < 0)
        error_set_errno(error, "cannot open");
    return descriptor;
}

static bool is_same_file(int left, int right)
{
    struct stat one;
    struct stat other;
    return fstat(left, &one) == 0 && fstat(right, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

static bool enter_process(struct location *location, const struct resolver *resolver, pid_t process,
                          struct error *error)
{
    const pid_t thread = living_thread_of(process);
    char path[64];
    /* Any thread of this process passes the kernel's check on it, whatever its rights. */
    format_array(path, "/proc/self/task/%d", thread);
    if (access(path, F_OK) == 0)
        return fail(error, ERROR_DENIED, "that process is gsymfs itself");
    format_array(path, "/proc/%d", thread);
    location->process = open_as_caller(&location->view, AT_FDCWD, path, error);
    if (location->process < 0 ||
        (location->root = open_as_caller(&location->view, location->process, "root", error)) < 0)
        return false;
    format_array(location->prefix, "/proc/%d/root", process);
    location->view.root = location->root;
    location->view.prefix =
        is_same_file(location->root, resolver->system.root) ? NULL : location->prefix;
    return true;
}

/* /proc/<pid>/maps pads a range with zeros, which map_files does not take. */
static bool name_mapping(struct location *location, const char *range)
{
    const char *dash = range + strspn(range, HEX_DIGITS);
    if (dash == range || *dash != '-' || dash[1 + strspn(dash + 1, HEX_DIGITS)])
        return false;
    const uint64_t start = strtoull(range, NULL, HEXADECIMAL);
    const uint64_t end = strtoull(dash + 1, NULL, HEXADECIMAL);
    return format_array(location->link, MAPPINGS "/%" PRIx64 "-%" PRIx64, start, end);
}

/* `rest` is what follows /proc/<pid>. False if that is not served. */
static bool choose_in_process(struct location *location, const char *rest)
{
    if (path_is_within(rest, "/root")) {
        location->kind = LOCATION_IN_TREE;
        location->path = rest + strlen("/root");
        return true;
    }
    if (rest[0] == 0 || strcmp(rest, "/" MAPPINGS) == 0) {
        location->kind = rest[0] ? LOCATION_MAPPINGS : LOCATION_PROCESS;
        return true;
    }
    if (strcmp(rest, "/" VDSO_NAME) == 0) {
        location->kind = LOCATION_VDSO;
        return true;
    }
    location->kind = LOCATION_PROGRAM;
    if (strcmp(rest, "/exe") == 0)
        return format_array(location->link, "exe");
    return starts_with(rest, "/" MAPPINGS "/") &&
           name_mapping(location, rest + strlen("/" MAPPINGS "/"));
}

static bool open_in_proc(struct location *location, const struct resolver *resolver,
                         const struct caller *caller, const char *rest, struct error *error)
{
    location->kind = LOCATION_PROCESSES;
    if (!caller->has_same_pids)
        return fail(error, ERROR_NOT_FOUND,
                    "this caller's process numbers are not those that gsymfs sees");
    if (rest[0] == 0)
        return true;
    if (strcmp(rest + 1, path_basename(KALLSYMS_PATH)) == 0) {
        location->kind = LOCATION_KERNEL;
        return true;
    }
    const struct text number = {rest + 1, strspn(rest + 1, "0123456789")};
    if (number.size == 0 || number.size > MAX_PID_DIGITS ||
        !choose_in_process(location, number.data + number.size))
        return fail(error, ERROR_NOT_FOUND,
                    "only exe, vdso, root and " MAPPINGS
                    "/<start>-<end> are served in /proc/<pid>");
    return enter_process(location, resolver, (pid_t)strtol(number.data, NULL, DECIMAL), error);
}

/* The kernel resolves a guest's paths, those in /proc too. */
static bool open_as_guest(struct location *location, struct error *error)
{
    if (!is_live_path(location->path))
        return true;
    location->kind = strcmp(location->path, KALLSYMS_PATH) == 0 ? LOCATION_KERNEL : LOCATION_VDSO;
    location->process = open_process_folder(path_directory(location->path));
    return location->process >= 0 || fail_errno(error, "cannot open");
}

bool location_open(struct location *location, const struct resolver *resolver,
                   const struct caller *caller, const char *path, struct error *error)
{
    *location = (struct location){.view = resolver->paths, .path = path, .process = -1, .root = -1};
    if (resolver->settings->is_guest)
        return open_as_guest(location, error);
    location->view.caller = &caller->credentials;
    return may_use_paths(resolver, caller, error) &&
           (!path_is_within(path, PROC_FOLDER) ||
            open_in_proc(location, resolver, caller, path + strlen(PROC_FOLDER), error));
}

static void read_link(int descriptor, char path[PATH_MAX])
{
    char link[32];
    format_array(link, "/proc/self/fd/%d", descriptor);
    path[MAX(readlink(link, path, PATH_MAX - 1), 0)] = 0;
}

/*
 * To follow a mapping's link, the kernel wants a capability besides the right to inspect the
 * process. That alone is lent, for one call that opens nothing for reading.
 */
static int follow_link(const struct location *location, struct error *error)
{
    if (!starts_with(location->link, MAPPINGS))
        return open_as_caller(&location->view, location->process, location->link, error);
    struct credentials lent = *location->view.caller;
    lent.capabilities |= UINT64_C(1) << CAP_SYS_ADMIN | UINT64_C(1) << CAP_CHECKPOINT_RESTORE;
    struct view view = location->view;
    view.caller = &lent;
    const int descriptor = open_as_caller(&view, location->process, location->link, error);
    /* In a series, the loan would last until the next change of rights. */
    rights_assume(NULL, view.own, error);
    return descriptor;
}

bool location_mapped_offset(const struct location *location, uint64_t *offset)
{
    CLEANUP(maps_deinit) struct maps maps = {0};
    char path[64];
    format_array(path, "/proc/self/fd/%d/maps", location->process);
    if (!starts_with(location->link, MAPPINGS) || !maps_read_file(&maps, path))
        return false;
    const uint64_t start = strtoull(path_basename(location->link), NULL, HEXADECIMAL);
    VECTOR_EACH (mapping, &maps.mappings) {
        *offset = mapping->offset;
        if (mapping->start == start)
            return true;
    }
    return false;
}

bool location_find_program(const struct location *location, struct found *found,
                           struct error *error)
{
    char root[PATH_MAX];
    char path[PATH_MAX];
    found->is_link = false;
    found->descriptor = follow_link(location, error);
    if (found->descriptor < 0)
        return false;
    if (fstat(found->descriptor, &found->status) != 0)
        return fail_errno(error, "cannot open");
    if (!S_ISREG(found->status.st_mode))
        return fail(error, ERROR_NOT_FOUND, "not a regular file");
    if (is_gsymfs_device(found->status.st_dev))
        return fail(error, ERROR_NOT_FOUND, "the path leads into a gsymfs mount");
    read_link(location->root, root);
    read_link(found->descriptor, path);
    if (found->status.st_nlink == 0 && ends_with(path, DELETED_MARK))
        path[strlen(path) - strlen(DELETED_MARK)] = 0;
    const bool is_under_other_root = root[0] && root[1] && path_is_within(path, root);
    format_array(found->path, "%s", is_under_other_root ? path + strlen(root) : path);
    return true;
}
