#include "fs/cli/command.h"
#include "fs/http/front_end.h"
#include "fs/mount/life/serving.h"

static enum status run(struct options *options)
{
    if (!options->socket)
        return start_keeping(options);
    if (options->operands.count || options->makes_mountpoint)
        return complain_of_usage(&mount_command, "with --attach, the keeper has the mountpoint");
    const struct front_end *second = options->service.listen.address ? &http_front_end : NULL;
    return become_server(&options->service, second, options->socket, options->foreground)
               ? STATUS_DONE
               : STATUS_FAILED;
}

const struct command mount_command = {
    .name = "mount",
    .summary = "serve GSYM files from a folder, converting each on first read",
    .usage = "mount [MOUNTPOINT] [OPTION]...\n       gsymfs mount --attach FILE [OPTION]...",
    .details =
        "Mounts at MOUNTPOINT (" DEFAULT_MOUNTPOINT "), and returns once the mount answers.\n"
        "`fusermount3 -u MOUNTPOINT`, SIGTERM, SIGINT or SIGHUP ends it. Open files outlast\n"
        "a crash of the server, and `gsymfs restart`. In the mount:\n\n"
        "  <build-id>.gsym        by ELF build ID or Mach-O UUID\n"
        "  <path>.gsym            by the path of a binary, debug file or dSYM\n"
        "  proc/<pid>/exe.gsym    a running program\n"
        "  <name>.gsym.info       what was used, or what was tried and what to do\n"
        "  <name>.gsym.txt        the functions and lines, as text\n"
        "  .gsymfs/status         settings, cache use and running jobs\n"
        "  .gsymfs/misses         the IDs that were asked for and not found\n\n"
        "Examples:\n"
        "  sudo gsymfs mount --allow-other --hide-paths\n"
        "  gsymfs mount ~/gsym --scan ~/dSYMs\n",
    .groups = FOR_DAEMON | FOR_ATTACH | FOR_SERVER,
    .most_operands = 1,
    .run = run,
};
