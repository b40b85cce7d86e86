#include "fs/cli/command.h"
#include "fs/tools/addr2line/flags.h"

static enum status run(struct options *options, char **arguments)
{
    struct addr2line_flags flags = {.settings.complain = print_complaint};
    struct error error;
    if (!addr2line_flags_parse(&flags, arguments, &error))
        return refuse_flags(&addr2line_command, arguments, error.message);
    if (flags.wants_help)
        return print_help(&addr2line_command);
    if (flags.wants_version)
        return print_version();
    CLEANUP(modules_deinit) struct modules modules = modules_for(options, flags.word_count == 0);
    return addr2line_run(&modules, &flags.settings, flags.words, flags.word_count, &error)
               ? STATUS_DONE
               : complain(error.message);
}

const struct command addr2line_command = {
    .name = "addr2line",
    .summary = "stand in for GNU addr2line",
    .usage = "addr2line [OPTION]... [ADDRESS]...",
    .details =
        "Takes GNU addr2line's flags and input, and answers in its form. Addresses are\n"
        "hexadecimal, or NAME+OFFSET. With none, they are read from standard input.\n\n"
        "Example:\n"
        "  gsymfs addr2line -fipe /usr/lib/x86_64-linux-gnu/libc.so.6 0x98930\n\n"
        "GNU's options:\n"
        "  -e, --exe MODULE          a binary, a debug file, a GSYM file or an ID (a.out)\n"
        "  -a, --addresses           print each address before its answer\n"
        "  -f, --functions           print the names of functions\n"
        "  -i, --inlines             also print the callers of inlined code\n"
        "  -p, --pretty-print        print each frame on one line\n"
        "  -s, --basenames           print files without their directories\n"
        "  -j, --section NAME        the addresses are offsets in this section\n"
        "  -C, --demangle[=STYLE]    demangle: auto, gnu-v3, rust, dlang, gnat, java or none\n"
        "  -r, --no-recurse-limit    ignored: long names are always demangled\n"
        "  -R, --recurse-limit       ignored\n"
        "  -b, --target NAME         any ELF or Mach-O target; the file's own is used\n"
        "  -v, --version             print the version\n"
        "  @FILE                     take more arguments from this file\n",
    .groups = FOR_GUEST,
    .run_with_own_flags = run,
};
