#include "fs/service/resolve/place.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <fcntl.h>
#include <unistd.h>

#define DELETED " (deleted)"

enum { MAX_PID_DIGITS = 9 };

bool may_use_paths(const struct service *service, struct caller *caller, struct error *error)
{
    if (service->settings->no_paths)
        return fail(error, ERROR_NOT_FOUND, "this mount serves IDs only (--no-paths)");
    caller_identify(caller);
    if (caller->is_this_daemon)
        return fail(error, ERROR_NOT_FOUND, "the path leads back into the mount");
    return caller->has_same_root || service->settings->root ||
           fail(error, ERROR_NOT_FOUND,
                "this caller is in another container or root than gsymfs, so a path could mean "
                "another file; ask by build ID, or mount with --root");
}

void place_close(struct place *place)
{
    close_descriptor(&place->process);
    close_descriptor(&place->root);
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

static bool enter_process(struct place *place, const struct service *service, struct text number,
                          struct error *error)
{
    char path[64];
    /* Any thread of this process passes the kernel's check on it, whatever its rights. */
    format_array(path, "/proc/self/task/%.*s", TEXT_ARGUMENTS(number));
    if (access(path, F_OK) == 0)
        return fail(error, ERROR_DENIED, "that process is gsymfs itself");
    format_array(path, "/proc/%.*s", TEXT_ARGUMENTS(number));
    place->process = open_as_caller(&place->view, AT_FDCWD, path, error);
    if (place->process < 0 ||
        (place->root = open_as_caller(&place->view, place->process, "root", error)) < 0)
        return false;
    format_array(place->prefix, "%s/root", path);
    place->view.root = place->root;
    place->view.prefix = is_same_file(place->root, service->system.root) ? NULL : place->prefix;
    return true;
}

static bool open_in_proc(struct place *place, const struct service *service,
                         const struct caller *caller, const char *rest, struct error *error)
{
    place->kind = PLACE_PROCESSES;
    if (!caller->has_same_pids)
        return fail(error, ERROR_NOT_FOUND,
                    "this caller's process numbers are not those that gsymfs sees");
    if (rest[0] == 0)
        return true;
    const struct text number = {rest + 1, strspn(rest + 1, "0123456789")};
    rest = number.data + number.size;
    place->kind = rest[0] == 0                ? PLACE_PROCESS
                  : strcmp(rest, "/exe") == 0 ? PLACE_PROGRAM
                                              : PLACE_IN_TREE;
    if (number.size == 0 || number.size > MAX_PID_DIGITS ||
        (place->kind == PLACE_IN_TREE && !path_is_within(rest, "/root")))
        return fail(error, ERROR_NOT_FOUND, "only /proc/<pid>/exe and /proc/<pid>/root are served");
    if (place->kind == PLACE_IN_TREE)
        place->path = rest + strlen("/root");
    return enter_process(place, service, number, error);
}

bool place_open(struct place *place, const struct service *service, struct caller *caller,
                const char *path, struct error *error)
{
    *place = (struct place){.view = service->paths, .path = path, .process = -1, .root = -1};
    place->view.caller = &caller->credentials;
    return may_use_paths(service, caller, error) &&
           (!path_is_within(path, PROC_FOLDER) ||
            open_in_proc(place, service, caller, path + strlen(PROC_FOLDER), error));
}

static void read_link(int descriptor, char path[PATH_MAX])
{
    char link[32];
    format_array(link, "/proc/self/fd/%d", descriptor);
    path[MAX(readlink(link, path, PATH_MAX - 1), 0)] = 0;
}

bool place_find_program(const struct place *place, struct found *found, struct error *error)
{
    char root[PATH_MAX];
    char path[PATH_MAX];
    found->is_link = false;
    found->descriptor = open_as_caller(&place->view, place->process, "exe", error);
    if (found->descriptor < 0)
        return false;
    if (fstat(found->descriptor, &found->status) != 0)
        return fail_errno(error, "cannot open");
    read_link(place->root, root);
    read_link(found->descriptor, path);
    if (found->status.st_nlink == 0 && ends_with(path, DELETED))
        path[strlen(path) - strlen(DELETED)] = 0;
    format_array(found->path, "%s",
                 path + (root[0] && root[1] && path_is_within(path, root) ? strlen(root) : 0));
    return true;
}
