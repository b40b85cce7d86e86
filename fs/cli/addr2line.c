#include "fs/tools/addr2line/addr2line.h"
#include "convert/base/text.h"
#include "fs/cli/command.h"

#include <getopt.h>
#include <libiberty/demangle.h>

/* Values for the flags that have no letter. */
enum { FLAG_MOUNT = UINT8_MAX + 1 };

static const struct option flags[] = {
    {"addresses", no_argument, NULL, 'a'},
    {"basenames", no_argument, NULL, 's'},
    {"demangle", optional_argument, NULL, 'C'},
    {"exe", required_argument, NULL, 'e'},
    {"functions", no_argument, NULL, 'f'},
    {"help", no_argument, NULL, 'h'},
    {"inlines", no_argument, NULL, 'i'},
    {"mount", required_argument, NULL, FLAG_MOUNT},
    {"no-recurse-limit", no_argument, NULL, 'r'},
    {"no-recursion-limit", no_argument, NULL, 'r'},
    {"pretty-print", no_argument, NULL, 'p'},
    {"recurse-limit", no_argument, NULL, 'R'},
    {"recursion-limit", no_argument, NULL, 'R'},
    {"section", required_argument, NULL, 'j'},
    {"target", required_argument, NULL, 'b'},
    {"version", no_argument, NULL, 'v'},
    {0},
};

struct choices {
    struct addr2line_settings settings;
    const char *mount;
    enum demangling_styles style;
    bool lifts_limit, wants_help, wants_version;
};

/* A file says itself which of these it is. */
static bool check_target(const char *name, struct error *error)
{
    return starts_with(name, "elf32-") || starts_with(name, "elf64-") ||
           starts_with(name, "mach-o-") || strcmp(name, "default") == 0 ||
           fail(error, ERROR_INVALID, "the target \"%s\" is neither ELF nor Mach-O", name);
}

static bool choose_style(struct choices *choices, const char *name, struct error *error)
{
    if (name)
        choices->style = cplus_demangle_name_to_style(name);
    choices->settings.form.demangles = choices->style != no_demangling;
    return choices->style != unknown_demangling ||
           fail(error, ERROR_INVALID, "unknown demangling style \"%s\"", name);
}

static bool take_flag(struct choices *choices, int flag, const char *word, struct error *error)
{
    struct answer_form *form = &choices->settings.form;
    switch (flag) {
    case 'a':
        form->has_address = true;
        return true;
    case 'b':
        return check_target(optarg, error);
    case 'C':
        return choose_style(choices, optarg, error);
    case 'e':
        choices->settings.module = optarg;
        return true;
    case 'f':
        form->has_function = true;
        return true;
    case 'h':
    case 'H':
        choices->wants_help = true;
        return true;
    case 'i':
        form->has_inlines = true;
        return true;
    case 'j':
        choices->settings.section = optarg;
        return true;
    case 'p':
        form->is_pretty = true;
        return true;
    case 'r':
    case 'R':
        choices->lifts_limit = flag == 'r';
        return true;
    case 's':
        form->strips_directories = true;
        return true;
    case 'v':
    case 'V':
        choices->wants_version = true;
        return true;
    case FLAG_MOUNT:
        choices->mount = optarg;
        return true;
    case ':':
        return fail(error, ERROR_INVALID, "%s needs a value", word);
    default:
        return optopt && !starts_with(word, "--")
                   ? fail(error, ERROR_INVALID, "unknown option -%c", optopt)
                   : fail(error, ERROR_INVALID, "unknown or ambiguous option %s", word);
    }
}

static enum status run(struct options *options, char **arguments)
{
    struct choices choices = {.settings = {.module = "a.out", .complain = print_complaint},
                              .style = auto_demangling};
    struct error error;
    const int count = countargv(arguments);
    for (int flag;
         (flag = getopt_long(count, arguments, ":ab:Ce:fHhij:pRrsVv", flags, NULL)) >= 0;) {
        if (!take_flag(&choices, flag, arguments[optind - 1], &error)) {
            complain_of_usage(&addr2line_command, error.message);
            return STATUS_FAILED;
        }
        if (choices.wants_help)
            return print_help(&addr2line_command);
        if (choices.wants_version)
            return print_version();
    }
    if (choices.style != auto_demangling || choices.lifts_limit)
        choices.settings.demangling =
            (int)choices.style | DMGL_PARAMS | (choices.lifts_limit ? DMGL_NO_RECURSE_LIMIT : 0);
    CLEANUP(modules_deinit) struct modules modules = {.sources = module_sources_of(options)};
    modules.sources.mount = choices.mount;
    return addr2line_run(&modules, &choices.settings, arguments + optind, (size_t)(count - optind),
                         &error)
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
        "  -r, --no-recurse-limit    also demangle very long names\n"
        "  -R, --recurse-limit       undo -r\n"
        "  -b, --target NAME         any ELF or Mach-O target; the file's own is used\n"
        "  -v, --version             print the version\n"
        "  @FILE                     take more arguments from this file\n",
    .groups = FOR_MODULES,
    .run_with_own_flags = run,
};
