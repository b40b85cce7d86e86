#include "convert/gsym/dump.h"
#include "discovery/files/gsym_file.h"
#include "fs/cli/command.h"

#include <unistd.h>

static enum status run(struct options *options)
{
    const char *path = options->operands.items[0];
    CLEANUP(gsym_file_close) struct gsym_file file;
    struct error error;
    const bool dumped = gsym_file_open(&file, path, GSYM_MAPPED, &error) &&
                        (gsym_dump(&file.reader, STDOUT_FILENO, &error) || fail_in(&error, path));
    return dumped ? STATUS_DONE : complain(error.message);
}

const struct command dump_command = {
    .name = "dump",
    .summary = "print a GSYM file as text",
    .usage = "dump FILE",
    .details = "Prints the header, then each function with its lines and inlined calls.\n\n"
               "Example:\n"
               "  gsymfs dump libc.gsym | grep -A 9 ' qsort$'\n",
    .groups = FOR_ANY,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
