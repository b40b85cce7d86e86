#include "convert/base/system.h"
#include "fs/cli/command.h"
#include "fs/tools/logs/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t current_input = -1, stopping_signal;

/* Puts an empty file in the input's place, so that the log ends as any other does. */
static void end_input(int number)
{
    const int saved = errno;
    stopping_signal = number;
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), current_input);
    errno = saved;
}

/* A second signal ends the command at once. One that the caller ignores stays ignored. */
static void catch_signal(int number)
{
    struct sigaction action;
    if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_IGN)
        return;
    action = (struct sigaction){.sa_handler = end_input, .sa_flags = (int)SA_RESETHAND};
    sigaction(number, &action, NULL);
}

static bool symbolize_file(struct finder *finder, const char *path, bool is_json)
{
    const bool is_standard = strcmp(path, "-") == 0;
    CLEANUP(close_descriptor)
    int input = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct error error;
    current_input = input;
    const bool is_done =
        stopping_signal || (input < 0 ? fail_errno(&error, "cannot open it")
                                      : symbolize_log(finder, input, is_json, &error));
    current_input = -1;
    if (!is_done) {
        error_prefix(&error, is_standard ? "standard input" : path);
        complain(error.message);
    }
    return is_done;
}

static enum status run(struct options *options)
{
    CLEANUP(modules_deinit) struct modules modules = modules_for(options, true);
    CLEANUP(finder_deinit) struct finder finder = {.modules = &modules};
    struct error error;
    VECTOR_EACH (word, &options->modules)
        if (!finder_add(&finder, *word, &error))
            return complain(error.message);
    catch_signal(SIGINT);
    catch_signal(SIGTERM);
    bool is_done = options->operands.count > 0 || symbolize_file(&finder, "-", options->json);
    VECTOR_EACH (path, &options->operands)
        if (!stopping_signal)
            is_done &= symbolize_file(&finder, *path, options->json);
    finder_list_lacks(&finder, print_complaint);
    if (stopping_signal)
        raise(stopping_signal);
    return is_done ? STATUS_DONE : STATUS_FAILED;
}

const struct command symbolize_command = {
    .name = "symbolize",
    .summary = "add functions, files and lines to the frames of a log or crash report",
    .usage = "symbolize [FILE]... [OPTION]...",
    .details =
        "Copies each FILE, or standard input, and adds to the frames of sanitizers, glibc's\n"
        "backtrace, dmesg, kernel stacks, Android tombstones, systemd-coredump and Apple's\n"
        "reports. At the end it lists the modules that it lacked, which is not a failure.\n\n"
        "Examples:\n"
        "  ASAN_OPTIONS=symbolize=0 ./test 2>&1 | gsymfs symbolize\n"
        "  dmesg -w | gsymfs symbolize --module vmlinux --module xfs.ko.xz\n"
        "  gsymfs symbolize --module App.dSYM --json App.ips\n",
    .groups = FOR_LOGS | FOR_GUEST | FOR_JSON,
    .most_operands = SIZE_MAX,
    .run = run,
};
