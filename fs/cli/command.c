#include "fs/cli/command.h"

#include "convert/base/text.h"
#include "fs/resolve/common/log.h"
#include "fs/tools/run/programs.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

enum status complain(const char *message)
{
    print_complaint(message);
    return STATUS_FAILED;
}

enum status complain_of_usage(const struct command *command, const char *message)
{
    complain(message);
    fprintf(stderr, "Try `gsymfs %s%s--help`.\n", command ? command->name : "", command ? " " : "");
    return STATUS_USAGE;
}

enum status refuse_flags(const struct command *command, char **arguments, const char *message)
{
    const char *name = path_basename(arguments[0]);
    const bool is_link = strcmp(name, program_invocation_short_name) == 0;
    if (is_link && has_real_program(name) && uncover_real_program(name)) {
        arguments[0] = (char *)name;
        execvp(name, arguments);
    }
    complain_of_usage(command, message);
    return STATUS_FAILED;
}

enum status print_help(const struct command *command)
{
    printf("Usage: gsymfs %s\n\n%s\nOptions, with their defaults:\n", command->usage,
           command->details);
    options_print_help(command->groups, stdout);
    return STATUS_DONE;
}

enum status print_version(void)
{
    printf("gsymfs " GSYMFS_VERSION " (converter revision %d)\n", CONVERTER_REVISION);
    return STATUS_DONE;
}

/* A parent may have left these signals so that a worker's end, or a full disk, is misread. */
struct modules modules_for(struct options *options, bool reads_input)
{
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    log_without_outcomes();
    return (struct modules){.guest.settings = &options->service,
                            .holding = reads_input ? GSYM_SAFE_FROM_WRITERS : GSYM_MAPPED};
}

bool plan_mount(struct options *options, struct buffer *flags, struct mount_plan *plan,
                struct error *error)
{
    if (!options->socket && !settle_paths(&options->service, error))
        return false;
    options_spell(options, FOR_SERVER, flags);
    *plan = (struct mount_plan){.settings = &options->service,
                                .flags = buffer_span(flags),
                                .mountpoint = options->operands.count ? options->operands.items[0]
                                                                      : DEFAULT_MOUNTPOINT,
                                .socket = options->socket,
                                .makes_mountpoint = options->makes_mountpoint,
                                .stays_in_foreground = options->foreground};
    return !flags->failed || fail_memory(error);
}

enum status start_keeping(struct options *options)
{
    CLEANUP(buffer_deinit) struct buffer flags = {0};
    struct mount_plan plan;
    struct error error;
    if (plan_mount(options, &flags, &plan, &error))
        become_keeper(&plan, &error);
    return complain(error.message);
}
