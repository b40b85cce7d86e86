#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/cli/command.h"
#include "fs/tools/content.h"
#include "fs/tools/dumps/dumps.h"
#include "fs/tools/files/output_file.h"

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

struct session {
    struct frame_writer writer;
    struct address_space space;
    struct output_file output;
    bool has_several_inputs;
};

static void session_deinit(struct session *session)
{
    frame_writer_deinit(&session->writer);
    address_space_deinit(&session->space);
    output_file_close(&session->output);
}

static const char *against_profile(const struct session *session)
{
    if (session->space.regions.count)
        return "a profile has its own mappings; leave out --maps, --core and --pid";
    if (session->writer.is_json)
        return NULL;
    if (session->has_several_inputs)
        return "a profile cannot share its output with other inputs; give it alone";
    return isatty(session->output.descriptor)
               ? "a profile is not written to a terminal; give -o FILE, or --json"
               : NULL;
}

static bool symbolize_input(struct session *session, int input, const char *name,
                            struct error *error)
{
    session->writer.conversation =
        (struct conversation){.input = input, .output = session->output.descriptor};
    return symbolize_by_content(&session->writer, &session->space, name, against_profile(session),
                                error);
}

static bool symbolize_file(struct session *session, const char *path)
{
    const bool is_standard = strcmp(path, "-") == 0;
    const char *name = is_standard ? "standard input" : path;
    CLEANUP(close_descriptor)
    int input = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct error error;
    current_input = input;
    const bool is_done =
        stopping_signal || (input < 0 ? fail_errno(&error, "cannot open it")
                                      : symbolize_input(session, input, name, &error));
    current_input = -1;
    if (!is_done) {
        /* A worker's messages have the name already. */
        if (!starts_with(error.message, name) || error.message[strlen(name)] != ':')
            error_prefix(&error, name);
        complain(error.message);
    }
    return is_done;
}

static bool read_space(struct session *session, const struct options *options, pid_t process,
                       struct error *error)
{
    if (options->maps)
        return address_space_read_maps(&session->space, options->maps, error);
    if (options->core)
        return dump_read_space(&session->writer.given, options->core, &session->space, error);
    return !process || address_space_read_process(&session->space, process, error);
}

static bool prepare(struct session *session, const struct options *options, pid_t process,
                    struct error *error)
{
    if (!output_file_open(&session->output, options->output ?: "-", error))
        return false;
    session->writer.given.arch = options->arch;
    VECTOR_EACH (word, &options->modules)
        if (!given_add(&session->writer.given, *word, error))
            return false;
    return read_space(session, options, process, error);
}

/* An output file is kept only if it is whole. */
static enum status symbolize_all(struct options *options, pid_t process)
{
    CLEANUP(modules_deinit) struct modules modules = modules_for(options, true);
    CLEANUP(session_deinit)
    struct session session = {.writer = frame_writer_for(&modules, options->json, NULL),
                              .has_several_inputs = options->operands.count > 1};
    struct error error;
    if (!prepare(&session, options, process, &error))
        return complain(error.message);
    catch_signal(SIGINT);
    catch_signal(SIGTERM);
    bool is_done = options->operands.count > 0 || symbolize_file(&session, "-");
    VECTOR_EACH (path, &options->operands)
        if (!stopping_signal)
            is_done &= symbolize_file(&session, *path);
    list_lacks(&session.writer);
    if (!is_done || stopping_signal)
        return STATUS_FAILED;
    return output_file_keep(&session.output, &error) ? STATUS_DONE : complain(error.message);
}

static enum status run(struct options *options)
{
    pid_t process = 0;
    struct error error;
    if (!!options->maps + !!options->core + !!options->process > 1)
        return complain_of_usage(&symbolize_command, "give only one of --maps, --core and --pid");
    if (options->process && !parse_process(options->process, &process, &error))
        return complain_of_usage(&symbolize_command, error.message);
    const enum status status = symbolize_all(options, process);
    if (stopping_signal)
        raise(stopping_signal);
    return status;
}

const struct command symbolize_command = {
    .name = "symbolize",
    .summary = "add functions, files and lines to a log, a crash report, a core or a profile",
    .usage = "symbolize [FILE]... [OPTION]...",
    .details =
        "Prints the stacks of a core file or a Linux minidump, and fills in a pprof profile.\n"
        "Any other FILE, or standard input, is copied, with additions to the frames of:\n"
        "  sanitizers, glibc's backtrace, Python, the JVM, systemd-coredump, eu-stack, LLVM's "
        "markup\n"
        "  dmesg and the kernel; Android, Unity and Flutter\n"
        "  Apple's crash reports, .ips, MetricKit, sample and spindump\n"
        "  Rust, glog, absl, boost, gdb and valgrind, given --maps, --core or --pid\n"
        "At the end it lists the modules that it lacked, which is not a failure.\n\n"
        "Examples:\n"
        "  gsymfs symbolize core\n"
        "  gsymfs symbolize cpu.pb.gz -o out.pb.gz\n"
        "  ASAN_OPTIONS=symbolize=0 ./test 2>&1 | gsymfs symbolize\n"
        "  dmesg -w | gsymfs symbolize --module vmlinux --module xfs.ko.xz\n"
        "  gsymfs symbolize --module App.dSYM --json App.ips\n",
    .groups = FOR_LOGS | FOR_GUEST | FOR_JSON,
    .most_operands = SIZE_MAX,
    .run = run,
};
