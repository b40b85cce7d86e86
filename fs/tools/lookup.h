/* The dialect of `gsymfs lookup`. */
#pragma once

#include "fs/symbolize/modules.h"

struct lookup_settings {
    struct module_request module;
    pid_t process; /* in place of the module, unless 0 */
    bool takes_offsets;
    uint64_t load_address; /* 0 for addresses as linked */
    bool demangles, is_json;
    void (*complain)(const char *message);
};

/* Whether it has the form of an address, or of NAME+OFFSET where that is allowed. */
bool lookup_check_word(const struct lookup_settings *settings, struct text word,
                       struct error *error);

/* Answers the words, or with none standard input. False if it has complained. */
bool lookup_run(struct modules *modules, const struct lookup_settings *settings, char *const *words,
                size_t count);
