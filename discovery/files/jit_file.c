#include "discovery/files/jit_file.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

/* In seconds. A file's times lag by up to a tick of the kernel. */
#define CLOCK_SLACK 0.02
#define NANOSECOND 1e-9

enum { DECIMAL = 10 };

static double seconds_of(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec * NANOSECOND;
}

static bool is_older_than(const struct stat *file, pid_t process)
{
    struct timespec now;
    struct timespec since_boot;
    clock_gettime(CLOCK_REALTIME, &now);
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    const double boot = seconds_of(now) - seconds_of(since_boot);
    const double birth = boot + ((double)birth_of(process) - 1) / (double)sysconf(_SC_CLK_TCK);
    return seconds_of(file->st_mtim) + CLOCK_SLACK < birth;
}

/* A process may have begun as root, and has a real, an effective and a saved user. */
static bool may_have_written(const struct buffer *status, uid_t owner)
{
    uint64_t user = 0;
    for (const char *at = status_field(status, "Uid"); status_next_number(&at, DECIMAL, &user);)
        if (user == owner)
            return true;
    return owner == 0;
}

static bool check_file(const struct found *file, const struct buffer *status, struct error *error)
{
    if (file->is_link)
        return fail(error, ERROR_INVALID, "it is a symbolic link, so it is not used");
    if (!S_ISREG(file->status.st_mode))
        return fail(error, ERROR_INVALID, "it is not a regular file");
    if (!may_have_written(status, file->status.st_uid))
        return fail(
            error, ERROR_DENIED,
            "it belongs to user %u, who is neither root nor the process's, so it is not used",
            file->status.st_uid);
    return !is_older_than(&file->status, (pid_t)status_number(status, "Tgid", DECIMAL)) ||
           fail(error, ERROR_INVALID,
                "it is older than the process, so an earlier one with that number left it");
}

bool jit_file_open(pid_t thread, char path[JIT_PATH_SIZE], struct found *file, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer status = {0};
    CLEANUP(close_descriptor) int folder = open_status(thread, &status);
    CLEANUP(close_descriptor)
    int root = folder < 0 ? -1 : openat(folder, "root", O_PATH | O_CLOEXEC);
    if (root < 0)
        return fail_errno(error, "/proc/%d/root", thread);
    const uint64_t number =
        status_number(&status, "NStgid", DECIMAL) ?: status_number(&status, "Tgid", DECIMAL);
    format_into(path, JIT_PATH_SIZE, "/tmp/perf-%" PRIu64 ".map", number);
    struct stat entry;
    if (fstatat(root, path + 1, &entry, AT_SYMLINK_NOFOLLOW) != 0 && errno == ENOENT)
        return true;
    const struct view view = {.is_guarded = true, .root = root};
    return (view_find(&view, path, file, error) && check_file(file, &status, error) &&
            view_reopen(&view, file, error)) ||
           fail_in(error, path);
}
