#include "fs/cli/command.h"

#include "convert/base/text.h"

void print_complaint(const char *message)
{
    CLEANUP(buffer_deinit) struct buffer line = {0};
    append_escaped(&line, text_of(message));
    fprintf(stderr, "gsymfs: %s\n", buffer_string(&line));
}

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

void print_json(const json_t *json)
{
    flockfile(stdout);
    json_dumpf(json, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
    funlockfile(stdout);
}

void print_buffer(struct buffer *text, FILE *out)
{
    fputs(buffer_string(text), out);
}

uint32_t job_count(const struct options *options)
{
    return job_limit(&options->service);
}

struct module_sources module_sources_of(const struct options *options)
{
    return (struct module_sources){
        .mount = options->mount, .settings = &options->service.sources, .may_tune_heap = true};
}
