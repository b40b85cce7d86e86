#include "convert/base/text.h"
#include "fs/cli/command.h"
#include "fs/cli/suggest.h"
#include "fs/tools/run/run.h"

#include <libiberty/libiberty.h>

static const struct command *const commands[] = {
    &mount_command,   &serve_command,  &keep_command,      &restart_command,   &health_command,
    &convert_command, &lookup_command, &symbolize_command, &addr2line_command, &symbolizer_command,
    &run_command,     &dump_command,   &verify_command,    &transcode_command, &segment_command,
    &warm_command,    &cache_command};

static void print_overview(FILE *out)
{
    fputs("gsymfs serves debug information as GSYM files, converted on first read.\n\nUsage: "
          "gsymfs COMMAND [OPTION]...\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  gsymfs mount\n"
          "  gsymfs lookup /var/lib/gsym/usr/bin/app.gsym 0x1139\n"
          "  cat /var/lib/gsym/usr/bin/app.gsym.info    # what was used, or why nothing was\n"
          "\n`gsymfs COMMAND --help` has more, and `gsymfs --version` gives the version.\n",
          out);
}

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    return NULL;
}

static const struct command *command_of_link(const char *name)
{
    if (strcmp(name, "llvm-symbolizer") == 0 || strcmp(name, "llvm-addr2line") == 0)
        return &symbolizer_command;
    return strcmp(name, "addr2line") == 0 ? &addr2line_command : NULL;
}

static enum status refuse_command(const char *name)
{
    struct suggestion suggestion = {.word = name};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        suggestion_consider(&suggestion, commands[i]->name);
    suggestion_consider(&suggestion, "--help");
    suggestion_consider(&suggestion, "--version");
    char message[ERROR_MESSAGE_SIZE];
    format_array(message,
                 suggestion.best ? "unknown command \"%s\"; did you mean %s?"
                                 : "unknown command \"%s\"%s",
                 name, suggestion.best ?: "");
    return complain_of_usage(NULL, message);
}

static enum status run(const struct command *command, char *const *arguments)
{
    CLEANUP(options_deinit) struct options options;
    struct error error;
    if (!options_parse(&options, command->groups, arguments, &error))
        return complain_of_usage(command, error.message);
    if (options.help)
        return print_help(command);
    if (options.operands.count < command->least_operands)
        return complain_of_usage(command, "an argument is missing");
    if (options.operands.count > command->most_operands)
        return complain_of_usage(command, "there are too many arguments");
    return command->run(&options);
}

/* Moves gsymfs's own flags from the words after the first to `own`, which has room for all. */
static void part_words(uint32_t groups, char **words, char **own)
{
    char **kept = words + 1;
    bool are_flags_over = false;
    for (char **next = words + 1; *next;) {
        are_flags_over |= strcmp(*next, "--") == 0;
        size_t count = are_flags_over ? 0 : options_count_own_words(groups, next);
        if (count == 0)
            *kept++ = *next++;
        for (; count > 0; count--)
            *own++ = *next++;
    }
    *kept = *own = NULL;
}

/* An argument @FILE stands for the words in that file. */
static enum status run_stand_in(const struct command *command, int count, char **arguments)
{
    char **expanded = arguments;
    expandargv(&count, &expanded);
    const size_t room = (size_t)count + 1;
    char **words = xcalloc(2 * room, sizeof *words);
    memcpy(words, expanded, room * sizeof *words);
    part_words(command->groups, words, words + room);
    CLEANUP(options_deinit) struct options options;
    struct error error;
    const enum status status = options_parse(&options, command->groups, words + room, &error)
                                   ? command->run_with_own_flags(&options, words)
                                   : complain(error.message);
    free(words);
    if (expanded != arguments)
        freeargv(expanded);
    return status;
}

/* What bash completion offers: the commands, or one command's flags. */
static enum status complete(const struct command *command)
{
    if (command)
        options_print_names(command->groups, stdout);
    for (size_t i = 0; !command && i < COUNT_OF(commands); i++)
        puts(commands[i]->name);
    return STATUS_DONE;
}

static enum status dispatch(int count, char **arguments)
{
    const char *first = count > 1 ? arguments[1] : "";
    const struct command *second = count > 2 ? find_command(arguments[2]) : NULL;
    const struct command *command = find_command(first);
    if (command && command->run_with_own_flags)
        return run_stand_in(command, count - 1, arguments + 1);
    if (command)
        return run(command, arguments + 2);
    /* mount(8) runs "gsymfs SOURCE MOUNTPOINT -o OPTIONS", always with suid or nosuid. */
    if (count == 5 && arguments[2][0] == '/' && strcmp(arguments[3], "-o") == 0 &&
        strstr(arguments[4], "suid"))
        return run(&mount_command, arguments + 2);
    if (strcmp(first, "--complete") == 0)
        return complete(second);
    if (strcmp(first, "--version") == 0)
        return print_version();
    if (count > 1 && strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0 &&
        strcmp(first, "help") != 0)
        return refuse_command(first);
    if (second)
        print_help(second);
    else
        print_overview(count > 1 ? stdout : stderr);
    return count > 1 ? STATUS_DONE : STATUS_USAGE;
}

int main(int count, char **arguments)
{
    const char *name = count ? path_basename(arguments[0]) : "";
    if (is_known_tool(name))
        return (int)run_linked_tool(arguments);
    const struct command *stand_in = command_of_link(name);
    const enum status status =
        stand_in ? run_stand_in(stand_in, count, arguments) : dispatch(count, arguments);
    return (int)(fflush(stdout) == 0 && !ferror(stdout)
                     ? status
                     : complain("cannot write to standard output"));
}
