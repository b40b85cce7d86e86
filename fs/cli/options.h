/* The one table that defines each flag: its parsing, its -o form and its help. */
#pragma once

#include "fs/service/common/settings.h"

#include <stdio.h>

/* A command takes the flags of the groups that it names. */
enum option_group {
    FOR_SOURCES = 1 << 0,
    FOR_OUTPUT = 1 << 1,
    FOR_CACHE = 1 << 2,
    FOR_SERVICE = 1 << 3,
    FOR_MOUNT = 1 << 4,
    FOR_CONVERT = 1 << 5,
    FOR_WRITING = 1 << 6,
    FOR_SEGMENT = 1 << 7,
    FOR_LOOKUP = 1 << 8,
    FOR_CACHE_COMMAND = 1 << 9,
    FOR_JSON = 1 << 10,
    FOR_QUIET = 1 << 11,
    FOR_ANY = 1 << 12,
};

struct options {
    struct service_settings service;
    string_list operands;
    char *given[ROLE_COUNT];
    char *arch;
    char *output;
    char *output_dir;
    uint32_t endian; /* an enum byte_order */
    uint64_t segment_size;
    bool foreground, makes_mountpoint, recursive, json, quiet, verbose, demangle, pin, all, help;
};

/* Call options_deinit even if it fails. */
bool options_parse(struct options *options, uint32_t groups, char *const *arguments,
                   struct error *error);
void options_deinit(struct options *options);

void options_print_help(uint32_t groups, FILE *out);

/* Prints each flag on a line of its own, for shell completion. */
void options_print_names(uint32_t groups, FILE *out);
