/* The commands, and what they share. */
#pragma once

#include "fs/cli/options.h"
#include "fs/mount/life/keeping.h"
#include "fs/symbolize/modules.h"
#include "fs/tools/printing.h"

enum status {
    STATUS_DONE,
    STATUS_FAILED,
    STATUS_USAGE,
    STATUS_CANNOT_RUN = 126, /* these two are a shell's */
    STATUS_NO_COMMAND = 127,
};

struct command {
    const char *name;
    const char *summary;
    const char *usage;   /* what follows "gsymfs", on one or more lines */
    const char *details; /* paragraphs and examples */
    uint32_t groups;
    size_t least_operands, most_operands;
    enum status (*run)(struct options *options);
    /* In place of that, for a stand-in. It gets the default options, and its own name first. */
    enum status (*run_with_own_flags)(struct options *options, char **arguments);
};

extern const struct command addr2line_command, symbolizer_command, run_command;

extern const struct command mount_command, serve_command, keep_command, restart_command,
    health_command, convert_command, lookup_command, symbolize_command, dump_command,
    verify_command, transcode_command, segment_command, warm_command, cache_command;

/* For a link named as perf or gdb, which a command under `run` has found in PATH. */
enum status run_linked_tool(char **arguments);

/* Each prints to standard error, escaping what a terminal would obey, and returns the status. */

enum status complain(const char *message);
enum status complain_of_usage(const struct command *command, const char *message);

/* A stand-in's link becomes the tool that it hides, if there is one. Otherwise it complains. */
enum status refuse_flags(const struct command *command, char **arguments, const char *message);

enum status print_help(const struct command *command);
enum status print_version(void);

/* For a command with the flags of FOR_GUEST. One that reads its input may run for weeks. */
struct modules modules_for(struct options *options, bool reads_input);

/* For `mount`, `keep` and `restart`. It settles the paths, unless there is a socket. The plan
 * points into `flags`. */
bool plan_mount(struct options *options, struct buffer *flags, struct mount_plan *plan,
                struct error *error);

/* Mounts and becomes the keeper, or else complains. */
enum status start_keeping(struct options *options);
