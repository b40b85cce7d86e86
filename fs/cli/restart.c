#include "convert/base/system.h"
#include "fs/cli/command.h"
#include "fs/mount/life/keeper_socket.h"
#include "fs/mount/life/keeping.h"
#include "fs/mount/life/mountpoint.h"

#include <unistd.h>

static bool restart(struct options *options, const char *mountpoint, struct error *error)
{
    struct message message;
    uint32_t user = 0;
    CLEANUP(close_descriptor) int keeper = keeper_find(mountpoint, &message.facts, &user, error);
    if (keeper < 0)
        return false;
    if (geteuid() != user && (geteuid() != 0 || options->reconfigures))
        return fail(error, ERROR_DENIED, "%s: the mount is that of user %u; run this as that user",
                    mountpoint, user);
    if (!message.facts.process)
        return fail(
            error, ERROR_DENIED,
            "%s: its keeper heeds only those in its own container who have its capabilities",
            mountpoint);
    CLEANUP(close_descriptor) int recipe = -1;
    CLEANUP(buffer_deinit) struct buffer flags = {0};
    struct mount_plan plan;
    if (options->reconfigures && (!plan_mount(options, &flags, &plan, error) ||
                                  (recipe = make_recipe(&plan, mountpoint, error)) < 0))
        return false;
    message_send(keeper, MESSAGE_RESTART, 0, recipe);
    CLEANUP(close_descriptor) int none = -1;
    const enum message_kind kind = message_receive(keeper, &message, &none);
    if (kind == MESSAGE_LOSS)
        return fail(error, ERROR_DAMAGED, "%s: the server is replaced, but %s", mountpoint,
                    message.text);
    return kind == MESSAGE_DONE ||
           fail(error, ERROR_SYSTEM, "%s: the server is not replaced: %s", mountpoint,
                kind == MESSAGE_REFUSED ? message.text : "the mount has ended");
}

static enum status run(struct options *options)
{
    const char *given = options->operands.count ? options->operands.items[0] : DEFAULT_MOUNTPOINT;
    char mountpoint[PATH_MAX];
    struct error error;
    if (options->has_server_flags && !options->reconfigures)
        return complain_of_usage(&restart_command,
                                 "to change a flag, give --reconfigure and all the mount's flags");
    if (!mountpoint_canonical(given, mountpoint, &error) || !restart(options, mountpoint, &error))
        return complain(error.message);
    return STATUS_DONE;
}

const struct command restart_command = {
    .name = "restart",
    .summary = "replace a mount's server with the program now installed",
    .usage = "restart [MOUNTPOINT] [--reconfigure [OPTION]...]",
    .details =
        "Readers see only a short pause. It returns once the new server answers; if that one\n"
        "cannot start, the old one goes on. The flags stay as they are, unless --reconfigure\n"
        "replaces them all. Only a remount changes --allow-other, --cache and --root.\n"
        "It fails if the new server finds an upload or an open file's bytes to be lost.\n\n"
        "Examples:\n"
        "  sudo gsymfs restart\n"
        "  gsymfs restart ~/gsym --reconfigure --scan ~/dSYMs --cache-size 20G\n",
    .groups = FOR_RESTART | FOR_DAEMON | FOR_SERVER,
    .most_operands = 1,
    .run = run,
};
