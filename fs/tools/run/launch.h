/* A tool that is about to take this process's place, and what is made ready for it. */
#pragma once

#include "fs/symbolize/modules.h"
#include "fs/tools/run/private_server.h"

/* Set the first four, and zero the rest. */
struct launch {
    struct modules *modules;
    const struct private_server_calls *http;
    const char *program;
    char **words; /* its name and arguments, each from malloc, and then NULL */

    const char *script_flag; /* NULL, or a flag to go first, with `script` as its value */
    char folder[PATH_MAX];   /* private; it is removed when the tool ends */
    char script[PATH_MAX];   /* a file of settings in that folder */
};

/*
 * Makes the folder, and starts the attendant: a process that removes it and ends, once this process
 * has ended. Until then it runs `server`, unless that is NULL. It is no child of the tool, unless
 * that is process 1, and is outside the terminal's session, so the tool waits and is signalled as
 * if it were alone.
 */
bool launch_attend(struct launch *launch, struct private_server *server, struct error *error);

/* Writes `launch->script`. */
bool launch_write_script(struct launch *launch, struct buffer *text, struct error *error);

/* Whether one of the tool's own arguments is this. Those of a program that it starts are not. */
bool launch_has_word(const struct launch *launch, const char *word);

/* Puts a copy of `value` in the place of one of the words. */
bool replace_word(char **word, const char *value, struct error *error);

bool write_private_file(const char *path, const struct buffer *bytes, struct error *error);

/* Makes a folder, and in it a link to each entry of `source`, which need not exist. */
bool mirror_folder(const char *source, const char *path, struct error *error);
