/* Starts a command, and first gives it debug files if it is a tool that runs no addr2line. */
#pragma once

#include "fs/symbolize/modules.h"
#include "fs/tools/run/private_server.h"

/* Whether a program of that name gets debug files. */
bool is_known_tool(const char *name);

/*
 * Makes a known tool ready to be executed: it may change the environment and `words`, whose first
 * is then the name to give to `program`. If the tool cannot be reached it says why, and the command
 * runs without gsymfs's files.
 */
void reach_tool(struct modules *modules, const struct private_server_calls *http,
                const char *program, string_list *words);

/* Complains if another command, or the script that it is or runs, has the path of a known tool. */
void warn_of_tool_by_path(const string_list *words);
