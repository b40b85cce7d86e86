/* The dialect of GNU addr2line. */
#pragma once

#include "fs/tools/stand_in.h"

struct addr2line_settings {
    const char *module;
    const char *section; /* or NULL */
    struct answer_form form;
    int demangling; /* libiberty's flags for a style other than the usual one, or 0 */
    void (*complain)(const char *message);
};

/* Answers the words, or with none standard input. */
bool addr2line_run(struct modules *modules, const struct addr2line_settings *settings,
                   char *const *words, size_t count, struct error *error);
