#include "fs/tools/lookup.h"
#include "convert/base/text.h"
#include "fs/cli/command.h"
#include "fs/tools/wording.h"

#include <unistd.h>

static const char *find_conflict(const struct options *options)
{
    if (!!options->process + options->takes_offsets + !!options->load_address > 1)
        return "give only one of --pid, --offset and --load-address";
    if (options->demangle && options->no_demangle)
        return "give only one of --demangle and --no-demangle";
    if (!options->process && options->operands.count == 0)
        return "an argument is missing";
    return NULL;
}

static bool wants_demangling(const struct options *options)
{
    return options->demangle || (!options->no_demangle && !options->json && isatty(STDOUT_FILENO));
}

static bool read_flags(const struct options *options, struct lookup_settings *settings,
                       struct error *error)
{
    *settings = (struct lookup_settings){.takes_offsets = options->takes_offsets,
                                         .demangles = wants_demangling(options),
                                         .is_json = options->json,
                                         .complain = print_complaint};
    if (options->load_address &&
        !parse_address(text_of(options->load_address), &settings->load_address))
        return fail(error, ERROR_INVALID, "--load-address needs a hexadecimal address, not \"%s\"",
                    options->load_address);
    if (options->process && !parse_process(options->process, &settings->process, error))
        return false;
    for (size_t i = !options->process; i < options->operands.count; i++)
        if (!lookup_check_word(settings, text_of(options->operands.items[i]), error))
            return false;
    return true;
}

static enum status run(struct options *options)
{
    struct lookup_settings settings;
    struct error error;
    if (find_conflict(options))
        return complain_of_usage(&lookup_command, find_conflict(options));
    if (!read_flags(options, &settings, &error))
        return complain_of_usage(&lookup_command, error.message);
    const size_t first = !options->process;
    if (!options->process) {
        settings.module = module_request_for(options->operands.items[0]);
        format_array(settings.module.slice.arch, "%s", options->arch ?: "");
    }
    CLEANUP(modules_deinit)
    struct modules modules = modules_for(options, options->operands.count == first);
    modules.guest.stubs_suffice = true;
    const bool is_sound = lookup_run(&modules, &settings, options->operands.items + first,
                                     options->operands.count - first);
    return is_sound ? STATUS_DONE : STATUS_FAILED;
}

const struct command lookup_command = {
    .name = "lookup",
    .summary = "give the function, file, line and inlined calls at addresses",
    .usage = "lookup MODULE [ADDRESS]... [OPTION]...\n       gsymfs lookup --pid PID [ADDRESS]... "
             "[OPTION]...",
    .details =
        "MODULE is a GSYM file, a binary, a debug file, a dSYM or an ID. Addresses are\n"
        "hexadecimal, as linked, or NAME+OFFSET. With none, they are read from standard input.\n"
        "An address in no function is answered \"not found\", which is not a failure.\n\n"
        "Examples:\n"
        "  gsymfs lookup /usr/lib/x86_64-linux-gnu/libc.so.6 0x98930 malloc+0x18\n"
        "  gsymfs lookup --offset 93ac61ec5a8eb1396f9fbd350e3169a558528a40 0x98930\n"
        "  echo 7f3a1c898930 | gsymfs lookup --pid 1234 --json --demangle\n",
    .groups = FOR_LOOKUP | FOR_GUEST | FOR_JSON,
    .most_operands = SIZE_MAX,
    .run = run,
};
