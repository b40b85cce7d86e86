#include "fs/cli/command.h"
#include "fs/tools/batch/filling.h"

static enum status run(struct options *options)
{
    const struct fill_settings settings = {&options->service, CONTROL_WARM, .json = options->json,
                                           .quiet = options->quiet};
    return fill_cache(&settings, options->operands.items, options->operands.count) ? STATUS_DONE
                                                                                   : STATUS_FAILED;
}

const struct command warm_command = {
    .name = "warm",
    .summary = "convert IDs, files or folders into the cache ahead of need",
    .usage = "warm NAME... [OPTION]...",
    .details =
        "Each NAME is a build ID, a UUID, a file, a dSYM or a folder. A file is cached under\n"
        "its path; `gsymfs cache add` publishes one under its ID.\n"
        "If a mount has the cache, it does the work, with its own sources and options.\n\n"
        "Examples:\n"
        "  gsymfs warm /usr/lib/x86_64-linux-gnu/libc.so.6\n"
        "  gsymfs warm /opt/app/bin --cache /srv/gsym/cache.db\n",
    .groups = FOR_CACHE | FOR_SERVICE | FOR_SOURCES | FOR_OUTPUT | FOR_JSON | FOR_QUIET,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
