/* The dialect of llvm-symbolizer and llvm-addr2line. */
#pragma once

#include "fs/tools/symbolizer/answer.h"

struct symbolizer_settings {
    const char *path, *id; /* the module of every query; with neither, each names its own */
    const char *default_arch;
    string_list gsym_folders;
    uint64_t adjustment; /* is taken from each address */
    bool is_addr2line;
    struct symbolizer_form form;
    void (*complain)(const char *message);
};

/* Answers the words, or with none standard input. */
bool symbolizer_run(struct modules *modules, const struct symbolizer_settings *settings,
                    char *const *words, size_t count, struct error *error);
