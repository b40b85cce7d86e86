#include "fs/mount/life/mountpoint.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/mounts.h"
#include "fs/mount/life/keeper_socket.h"
#include "fs/resolve/common/log.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEVICE "/dev/fuse"
#define FUSE_SETTINGS "/etc/fuse.conf"

#define SERVER_PATIENCE 1.0
enum { MAX_DEAD_MOUNTS = 16, RETRY_MICROSECONDS = 20000 };

bool is_mounted_descriptor(const char *mountpoint)
{
    return starts_with(mountpoint, "/dev/fd/");
}

/* A dead mount's attributes may still be cached, but statfs always reaches the daemon. */
static bool is_dead(const char *path)
{
    struct statfs filesystem;
    return statfs(path, &filesystem) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

/* To ask a mount that has no server would mean waiting for one. */
static bool has_keeper(const char *path, struct keeper_facts *facts, struct error *error)
{
    CLEANUP(close_descriptor) int keeper = keeper_find(path, facts, &(uint32_t){0}, error);
    return keeper >= 0;
}

bool mountpoint_detach(char *path)
{
    static char program[] = "fusermount3";
    static char flags[] = "-uqz";
    pid_t child = 0;
    int status = 0;
    return umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0 ||
           (posix_spawnp(&child, program, NULL, NULL, (char *[]){program, flags, path, NULL},
                         environ) == 0 &&
            waitpid(child, &status, 0) == child && status == 0);
}

bool mountpoint_canonical(const char *given, char path[PATH_MAX], struct error *error)
{
    char bare[PATH_MAX];
    format_array(bare, "%s", given);
    for (size_t size = strlen(bare); size > 1 && (ends_with(bare, "/") || ends_with(bare, "/."));
         size--)
        bare[size - 1] = 0;
    return absolute_path(bare, path) || fail_errno(error, "%s", given);
}

static bool check_device(struct error *error)
{
    CLEANUP(close_descriptor) int device = open(DEVICE, O_RDWR | O_CLOEXEC);
    if (device >= 0)
        return true;
    if (errno == ENOENT || errno == ENODEV || errno == ENXIO)
        return fail(error, ERROR_SYSTEM,
                    DEVICE
                    " is missing. Run `modprobe fuse`; in a container, add --device " DEVICE);
    return fail(error, ERROR_DENIED,
                DEVICE ": %m. Run `chmod 666 " DEVICE
                       "` as root; in a container, add --device " DEVICE);
}

static bool may_allow_other(void)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    if (geteuid() == 0 || !read_file(AT_FDCWD, FUSE_SETTINGS, MIB, &text))
        return geteuid() == 0 || errno != ENOENT;
    for (char *rest = (char *)text.data, *line; (line = strsep(&rest, "\n"));)
        if (starts_with(line + strspn(line, " \t"), "user_allow_other"))
            return true;
    return false;
}

static bool refuse_place(const char *path, struct error *error)
{
    return fail(error, ERROR_DENIED,
                "%s: you may not mount here. Use sudo, or name a folder of your own", path);
}

static bool check_folder(const char *path, bool creates, struct error *error)
{
    struct stat status;
    if (creates && !make_directories(path, S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH))
        return errno == EACCES ? refuse_place(path, error)
                               : fail_errno(error, "%s: cannot create the mountpoint", path);
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ||
               fail(error, ERROR_NOT_FOUND, "%s: the mountpoint must be a folder", path);
    if (errno == ENOENT)
        return fail(error, ERROR_NOT_FOUND,
                    "%s: the mountpoint does not exist. Create it, or add --mkdir", path);
    return errno == EACCES ? refuse_place(path, error) : fail_errno(error, "%s", path);
}

bool mountpoint_prepare(const char *given, bool creates, char path[PATH_MAX], struct error *error)
{
    if (is_mounted_descriptor(given)) {
        enum { DECIMAL = 10 };
        /* A child that held it would keep a dead mount hanging. */
        return (format_into(path, PATH_MAX, "%s", given) &&
                fcntl((int)strtol(path_basename(given), NULL, DECIMAL), F_SETFD, FD_CLOEXEC) ==
                    0) ||
               fail(error, ERROR_NOT_FOUND,
                    "%s: no such descriptor. It must be an open and mounted " DEVICE, given);
    }
    if (!mountpoint_canonical(given, path, error))
        return false;
    for (int i = 0; i < MAX_DEAD_MOUNTS && is_gsymfs_mountpoint(path); i++) {
        if (has_keeper(path, &(struct keeper_facts){0}, error) || !is_dead(path))
            break;
        if (!mountpoint_detach(path))
            return fail(error, ERROR_DENIED,
                        "%s: a dead mount is in the way. Clear it with `sudo umount -l`", path);
        log_line("%s: cleared a dead mount", path);
    }
    if (is_gsymfs_mountpoint(path))
        return fail(error, ERROR_BUSY,
                    "%s: gsymfs is mounted here already. `fusermount3 -u` ends that mount", path);
    return check_folder(path, creates || strcmp(path, DEFAULT_MOUNTPOINT) == 0, error);
}

bool mountpoint_check_rights(const char *path, bool allows_other, struct error *error)
{
    if (is_mounted_descriptor(path))
        return true;
    if (geteuid() != 0 && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0)
        return refuse_place(path, error);
    return check_device(error) &&
           (!allows_other || may_allow_other() ||
            fail(error, ERROR_DENIED,
                 "--allow-other needs root, or the line user_allow_other in " FUSE_SETTINGS));
}

bool mountpoint_hides_nothing(const char *path, const struct service_settings *settings,
                              struct error *error)
{
    const char *const needed[] = {settings->cache, settings->root, getenv("TMPDIR"),
                                  getenv("DEBUGINFOD_CACHE_PATH")};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (needed[i] && path_is_within(needed[i], path))
            return fail(error, ERROR_DENIED,
                        "%s: it would be hidden by the mount at %s; choose a place outside it",
                        needed[i], path);
    return true;
}

/* A server that has just ended is given a moment to be replaced. */
static bool check_server(const char *path, struct error *error)
{
    struct keeper_facts keeper;
    for (const double start = clock_seconds(); has_keeper(path, &keeper, error);) {
        if (keeper.is_served)
            return true;
        if (clock_seconds() - start > SERVER_PATIENCE)
            return keeper.trouble[0]
                       ? fail(error, ERROR_UNREACHABLE, "%s: the server cannot start: %s", path,
                              keeper.trouble)
                       : fail(error, ERROR_UNREACHABLE, "%s: the mount has no server", path);
        usleep(RETRY_MICROSECONDS);
    }
    return error->kind == ERROR_NOT_FOUND;
}

bool mountpoint_is_alive(const char *given, struct error *error)
{
    char path[PATH_MAX];
    char status[PATH_MAX];
    if (!mountpoint_canonical(given, path, error) || !check_server(path, error))
        return false;
    if (is_dead(path))
        return fail(error, ERROR_UNREACHABLE,
                    "%s: the mount is dead. Starting gsymfs again clears it", path);
    if (join_path(status, path, ".gsymfs/status") && access(status, R_OK) == 0)
        return true;
    if (errno == EACCES && is_gsymfs_mountpoint(path))
        return fail(error, ERROR_DENIED,
                    "%s: this is another user's mount, made without --allow-other", path);
    return errno == ENOENT ? fail(error, ERROR_NOT_FOUND, "%s: gsymfs is not mounted here", path)
                           : fail_errno(error, "%s", path);
}
