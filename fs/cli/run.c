#include "fs/tools/run/run.h"
#include "convert/base/text.h"
#include "fs/cli/command.h"
#include "fs/http/wire/private_server.h"
#include "fs/tools/run/environment.h"
#include "fs/tools/run/programs.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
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

/* The tool inherits how signals are treated, which modules_for changes. */
static void prepare_tool(struct options *options, const char *program)
{
    struct sigaction child_ended;
    struct sigaction file_too_large;
    sigaction(SIGCHLD, NULL, &child_ended);
    sigaction(SIGXFSZ, NULL, &file_too_large);
    struct modules modules = modules_for(options, false);
    reach_tool(&modules, &private_server_calls, program, &options->operands);
    modules_deinit(&modules);
    sigaction(SIGCHLD, &child_ended, NULL);
    sigaction(SIGXFSZ, &file_too_large, NULL);
}

static enum status execute(struct options *options)
{
    struct error error;
    string_list *words = &options->operands;
    char program[PATH_MAX];
    format_array(program, "%s", words->items[0]);
    const bool is_tool = is_known_tool(path_basename(program));
    if (!is_tool)
        warn_of_tool_by_path(words);
    if (!vector_push(words, (char *)NULL) ||
        (is_tool && !uncover_real_program(path_basename(program)))) {
        error_set_memory(&error);
        return complain(error.message);
    }
    if (is_tool && (strchr(program, '/') ? access(program, X_OK) == 0 : has_real_program(program)))
        prepare_tool(options, program);
    execvp(program, words->items);
    error_set_errno(&error, "cannot run %s", program);
    complain(error.message);
    return error.number == ENOENT ? STATUS_NO_COMMAND : STATUS_CANNOT_RUN;
}

static enum status run(struct options *options)
{
    struct error error;
    return point_tools_at_stand_ins(&error) && hand_flags_on(options, &error)
               ? execute(options)
               : complain(error.message);
}

enum status run_linked_tool(char **arguments)
{
    CLEANUP(options_deinit) struct options options;
    struct error error;
    arguments[0] = (char *)path_basename(arguments[0]);
    return options_parse(&options, run_command.groups, arguments, &error) ? execute(&options)
                                                                          : complain(error.message);
}

const struct command run_command = {
    .name = "run",
    .summary = "run perf, gdb, pprof or another tool with gsymfs's names and lines",
    .usage = "run [OPTION]... COMMAND [ARGUMENT]...",
    .details =
        "Runs the command with PATH, PPROF_TOOLS and the sanitizers' variables pointing at\n"
        "gsymfs's addr2line and llvm-symbolizer. perf, gdb, lldb, eu-stack and valgrind also\n"
        "get a small debug file for each stripped binary that they find no other for.\n"
        "The exit status is the command's.\n\n"
        "Examples:\n"
        "  gsymfs run perf report -s srcline\n"
        "  gsymfs run gdb ./server core\n"
        "  gsymfs run pprof -top -lines ./server cpu.prof\n"
        "  gsymfs run ./sanitized-test\n",
    .groups = FOR_GUEST | FOR_RUN,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
