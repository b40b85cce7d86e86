/* The one table that defines each flag: what it sets, its -o form and its help. */
#pragma once

#include "fs/resolve/common/settings.h"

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
    FOR_DAEMON = 1 << 13,
    FOR_SHARING = 1 << 14, /* what both a keeper and its servers need to know */
    FOR_ATTACH = 1 << 15,
    FOR_KEEP = 1 << 16,
    FOR_RESTART = 1 << 17,
    FOR_MODULES = 1 << 18,
    FOR_LOGS = 1 << 19,
    FOR_RUN = 1 << 20, /* the first operand ends the flags */

    FOR_SYMBOLIZER = 1 << 21, /* --debuginfod with no URL is LLVM's switch */
    FOR_HTTP = 1 << 22,
    FOR_WAITING = 1 << 23, /* for a process whose callers wait for it */
    FOR_GUEST = FOR_MODULES | FOR_SOURCES,
    FOR_SERVER = FOR_MOUNT | FOR_HTTP | FOR_WAITING | FOR_SHARING | FOR_CACHE | FOR_SERVICE |
                 FOR_SOURCES | FOR_OUTPUT,
};

enum output_format { OUTPUT_GSYM = 1, OUTPUT_DEBUG };

struct options {
    struct service_settings service;
    string_list operands, modules;
    char *given[ROLE_COUNT];
    char *arch;
    char *output;
    char *output_dir;
    char *socket;
    char *process, *maps, *core, *load_address, *older_than;
    bool takes_offsets, is_dry_run, no_demangle;
    uint32_t endian; /* an enum byte_order */
    uint32_t format; /* an enum output_format, or 0 */
    uint64_t segment_size;
    bool has_server_flags, reconfigures;
    bool foreground, makes_mountpoint, recursive, json, quiet, verbose, demangle, pin, publish, all,
        help;
};

/* The type of the field that a flag sets. */
enum option_type {
    OPTION_SWITCH,  /* bool */
    OPTION_TEXT,    /* char * */
    OPTION_LIST,    /* string_list */
    OPTION_COUNT,   /* uint32_t */
    OPTION_SIZE,    /* uint64_t */
    OPTION_SECONDS, /* double */
    OPTION_CHOICE,  /* uint32_t: 1 for the first word of `argument`, and so on */
    OPTION_MOUNT_LIST,
};

struct option_row {
    const char *name;
    char letter;
    uint32_t groups;
    enum option_type type;
    size_t offset; /* in struct options */
    const char *argument;
    const char *help;
};

/* It ends with a row whose help is NULL. */
extern const struct option_row option_table[];
