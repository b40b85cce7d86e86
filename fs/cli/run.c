#include "fs/tools/run.h"
#include "fs/cli/command.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

/* The command may change its directory, so the paths are settled. */
static bool hand_flags_on(struct options *options, struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer words = {0};
    CLEANUP(buffer_deinit) struct buffer line = {0};
    if (!settle_given_paths(&options->service, error))
        return false;
    options_spell(options, FOR_GUEST, &words);
    for (size_t i = 0; i + 1 < words.size; i++) {
        const char letter = (char)words.data[i];
        const bool needs_escape =
            letter && (isspace((unsigned char)letter) || strchr("\"'\\", letter));
        buffer_printf(&line, "%s%c", needs_escape ? "\\" : "", letter ?: ' ');
    }
    const char *mount = options->service.mount;
    const char *text = buffer_string(&line);
    return (!words.failed && !line.failed && setenv(OPTIONS_VARIABLE, text, true) == 0 &&
            (!mount || setenv("GSYMFS_MOUNT", mount, true) == 0)) ||
           fail_memory(error);
}

static enum status run(struct options *options)
{
    struct error error;
    string_list *words = &options->operands;
    if (!point_tools_at_stand_ins(&error) || !hand_flags_on(options, &error) ||
        !(vector_push(words, (char *)NULL) || fail_memory(&error)))
        return complain(error.message);
    execvp(words->items[0], words->items);
    error_set_errno(&error, "cannot run %s", words->items[0]);
    complain(error.message);
    return error.number == ENOENT ? STATUS_NO_COMMAND : STATUS_CANNOT_RUN;
}

const struct command run_command = {
    .name = "run",
    .summary = "run perf, pprof or a sanitized program with gsymfs as its symbolizer",
    .usage = "run [OPTION]... COMMAND [ARGUMENT]...",
    .details = "Runs the command with PATH, PPROF_TOOLS and the sanitizers' variables pointing at\n"
               "gsymfs's addr2line and llvm-symbolizer. The exit status is the command's.\n\n"
               "Examples:\n"
               "  gsymfs run perf report -s srcline\n"
               "  gsymfs run pprof -top -lines ./server cpu.prof\n"
               "  gsymfs run ./sanitized-test\n",
    .groups = FOR_GUEST | FOR_RUN,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
