/* The flags. Private to the option parser. */
#pragma once

#include "fs/cli/options.h"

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
