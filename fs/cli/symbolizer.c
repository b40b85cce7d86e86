#include "convert/base/text.h"
#include "fs/cli/command.h"
#include "fs/tools/symbolizer/flags.h"
#include "fs/tools/symbolizer/markup_filter.h"

static enum status run(struct options *options, char **arguments)
{
    const bool is_addr2line = strstr(path_basename(arguments[0]), "addr2line") != NULL;
    CLEANUP(symbolizer_flags_deinit)
    struct symbolizer_flags flags = {.settings.complain = print_complaint,
                                     .sources = options->service.sources};
    options->service.sources = (struct discovery_settings){0};
    struct error error;
    if (!symbolizer_flags_parse(&flags, is_addr2line, arguments + 1, &error))
        return refuse_flags(&symbolizer_command, arguments, error.message);
    if (flags.wants_help)
        return print_help(&symbolizer_command);
    if (flags.wants_version)
        return print_version();
    options->service.sources = flags.sources;
    flags.sources = (struct discovery_settings){0};
    CLEANUP(modules_deinit) struct modules modules = modules_for(options, flags.words.count == 0);
    const bool is_done = flags.filters_markup
                             ? filter_markup(&modules, &flags.settings, &error)
                             : symbolizer_run(&modules, &flags.settings, flags.words.items,
                                              flags.words.count, &error);
    return is_done ? STATUS_DONE : complain(error.message);
}

const struct command symbolizer_command = {
    .name = "symbolizer",
    .summary = "stand in for llvm-symbolizer",
    .usage = "symbolizer [OPTION]... [QUERY]...",
    .details =
        "Takes llvm-symbolizer's flags and input, and answers in its forms. A query is\n"
        "[CODE|DATA|FRAME] PATH[:ARCH]|BUILDID:ID ADDRESS, or with --obj the address alone. With\n"
        "none, they are read from standard input. Columns are 0, and FRAME finds no variables.\n\n"
        "Example:\n"
        "  gsymfs symbolizer --obj /usr/lib/x86_64-linux-gnu/libc.so.6 0x98930\n\n"
        "LLVM's options, also from $LLVM_SYMBOLIZER_OPTS or @FILE:\n"
        "  -e, --obj FILE            the module of every query; or --build-id ID\n"
        "  -a, --addresses           print each address before its answer\n"
        "  -f, --functions=KIND      none, short or linkage (linkage)\n"
        "  -p, --pretty-print        print each frame on one line; or --verbose\n"
        "  -s, --basenames           print files without their directories\n"
        "  --no-inlines              print one frame for each address\n"
        "  --no-demangle             print names as they are linked\n"
        "  --output-style STYLE      LLVM, GNU or JSON (LLVM)\n"
        "  --filter-markup           copy standard input, with its symbolizer markup in words\n"
        "  --adjust-vma OFFSET       the module lies this much above its linked addresses\n"
        "  --default-arch NAME       the slice of a universal Mach-O file\n"
        "  --debug-file-directory DIR, --dsym-hint DIR, --gsym-file-directory DIR\n"
        "                            where else to look; each may repeat\n",
    .groups = FOR_GUEST | FOR_SYMBOLIZER,
    .run_with_own_flags = run,
};
