#include "convert/base/system.h"
#include "fs/cli/command.h"
#include "fs/mount/life/mountpoint.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_MILLISECONDS = 5000 };

/* A mount that hangs can hold its caller beyond any signal, so a child does the asking. */
static bool probe(const char *mountpoint, struct error *error)
{
    int ends[2];
    const pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child < 0)
        return fail_errno(error, "cannot start the probe");
    if (child == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        if (mountpoint_is_alive(mountpoint, error))
            error->kind = ERROR_NONE;
        _exit(!write_all(ends[1], error, sizeof *error));
    }
    close_descriptor(&ends[1]);
    const bool has_answered =
        poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, PATIENCE_MILLISECONDS) == 1 &&
        read(ends[0], error, sizeof *error) == sizeof *error;
    close_descriptor(&ends[0]);
    if (has_answered)
        waitpid(child, NULL, 0);
    else
        kill(child, SIGKILL);
    return has_answered
               ? error->kind == ERROR_NONE
               : fail(error, ERROR_UNREACHABLE, "%s: the mount does not answer", mountpoint);
}

static enum status run(struct options *options)
{
    struct error error = {0};
    if (!probe(options->operands.count ? options->operands.items[0] : DEFAULT_MOUNTPOINT, &error))
        return complain(error.message);
    if (!options->quiet)
        puts("ok");
    return STATUS_DONE;
}

const struct command health_command = {
    .name = "health",
    .summary = "tell a live mount from a dead one, for probes",
    .usage = "health [MOUNTPOINT] [OPTION]...",
    .details =
        "Exits with status 0 if a gsymfs mount answers within 5 seconds, and else says why not.\n\n"
        "Example:\n"
        "  gsymfs health " DEFAULT_MOUNTPOINT "\n",
    .groups = FOR_QUIET,
    .most_operands = 1,
    .run = run,
};
