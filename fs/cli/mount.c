#include "fs/mount/mount.h"
#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/cli/command.h"
#include "fs/cli/daemon.h"
#include "fs/cli/mountpoint.h"
#include "fs/service/common/log.h"
#include "fs/service/control/control_socket.h"

#include <unistd.h>

/* In seconds. A mount that was just unmounted holds its cache while it stores its last results. */
#define CACHE_PATIENCE 4.5
#define LIVE_PATIENCE 0.5
#define FLUSH_TIME 3.0
enum { ENDING_TIME = 4, RETRY_MICROSECONDS = 20000 };

struct start {
    struct daemon daemon;
    char mountpoint[PATH_MAX];
};

static void on_ready(void *context)
{
    struct start *start = context;
    if (start->daemon.ready < 0)
        log_line("mounted at %s", start->mountpoint);
    daemon_ready(&start->daemon);
}

static struct service *open_service(const struct service_settings *settings, const char *mountpoint,
                                    struct error *error)
{
    char owner[2 * PATH_MAX];
    const double start = clock_seconds();
    struct error ignored;
    format_array(owner, "the mount at %s (process %d)", mountpoint, getpid());
    for (;;) {
        struct service *service = service_create(settings, owner, error);
        if (service || error->kind != ERROR_BUSY ||
            clock_seconds() - start > (control_send(settings->cache, NULL, NULL, &ignored)
                                           ? LIVE_PATIENCE
                                           : CACHE_PATIENCE))
            return service;
        usleep(RETRY_MICROSECONDS);
    }
}

/* The daemon would wait for its own answers. */
static bool keeps_clear(const struct service_settings *settings, const char *mountpoint,
                        struct error *error)
{
    const char *const paths[] = {settings->cache, settings->root, getenv("TMPDIR"),
                                 getenv("DEBUGINFOD_CACHE_PATH")};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i] && path_is_within(paths[i], mountpoint))
            return fail(error, ERROR_DENIED,
                        "%s: it would be hidden by the mount at %s; choose a place outside it",
                        paths[i], mountpoint);
    return true;
}

static enum status serve(struct service *service, const struct service_settings *settings,
                         struct start *start)
{
    struct error error;
    if (!service_listen(service, &error))
        log_line("`gsymfs cache` and `gsymfs warm` cannot reach this mount: %s", error.message);
    struct mount *mount =
        mount_create(service, settings, start->mountpoint, on_ready, start, &error);
    const bool has_served = mount && mount_serve(mount, &error);
    const enum status status = has_served ? STATUS_DONE : STATUS_FAILED;
    if (!has_served)
        log_line("%s", error.message);
    daemon_end_within(ENDING_TIME, (int)status);
    /* What is left is as safe to abandon as it is when the process is killed. */
    if (!service_stop(service, clock_seconds() + FLUSH_TIME))
        _exit((int)status);
    if (mount)
        mount_destroy(mount);
    service_destroy(service);
    return status;
}

static enum status run(struct options *options)
{
    struct service_settings *settings = &options->service;
    struct start start;
    struct error error;
    const char *given = options->operands.count ? options->operands.items[0] : DEFAULT_MOUNTPOINT;
    /* A container ends with its first process. */
    const bool is_foreground = options->foreground || getpid() == 1;
    if (!mountpoint_prepare(given, options->makes_mountpoint, start.mountpoint, &error) ||
        !mountpoint_check_rights(start.mountpoint, settings->sources.is_shared, &error) ||
        !settle_paths(settings, &error) || !keeps_clear(settings, start.mountpoint, &error) ||
        !daemon_start(&start.daemon, is_foreground, &error))
        return complain(error.message);
    struct service *service = open_service(settings, start.mountpoint, &error);
    if (!service)
        return complain(error.message);
    if (chdir("/") != 0)
        log_line("cannot leave the working folder: %m");
    return serve(service, settings, &start);
}

const struct command mount_command = {
    .name = "mount",
    .summary = "serve GSYM files from a folder, converting each on first read",
    .usage = "mount [MOUNTPOINT] [OPTION]...",
    .details =
        "Mounts at MOUNTPOINT (" DEFAULT_MOUNTPOINT "), and returns once the mount answers.\n"
        "`fusermount3 -u MOUNTPOINT`, SIGTERM, SIGINT or SIGHUP ends it. In the mount:\n\n"
        "  <build-id>.gsym        by ELF build ID or Mach-O UUID\n"
        "  <path>.gsym            by the path of a binary, debug file or dSYM\n"
        "  proc/<pid>/exe.gsym    a running program\n"
        "  <name>.gsym.info       what was used, or what was tried and what to do\n"
        "  <name>.gsym.txt        the functions and lines, as text\n"
        "  .gsymfs/status         settings, cache use and running jobs\n\n"
        "Examples:\n"
        "  sudo gsymfs mount --allow-other --hide-paths\n"
        "  gsymfs mount ~/gsym --scan ~/dSYMs\n",
    .groups = FOR_MOUNT | FOR_CACHE | FOR_SERVICE | FOR_SOURCES | FOR_OUTPUT,
    .most_operands = 1,
    .run = run,
};
