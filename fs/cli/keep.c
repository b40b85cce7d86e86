#include "fs/cli/command.h"

static enum status run(struct options *options)
{
    if (!options->socket)
        return complain_of_usage(&keep_command, "--socket is missing");
    return start_keeping(options);
}

const struct command keep_command = {
    .name = "keep",
    .summary = "hold a mount for servers that run elsewhere",
    .usage = "keep MOUNTPOINT --socket FILE [OPTION]...",
    .details =
        "Mounts, and waits for `gsymfs mount --attach FILE`, which needs no privilege. Open\n"
        "files outlast each such server, and a new one takes over from the old.\n\n"
        "Example:\n"
        "  gsymfs keep /gsym/mnt --socket /run/keeper/socket --allow-other\n",
    .groups = FOR_KEEP | FOR_DAEMON | FOR_SHARING,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
