/*
 * The debuginfod server that a tool is given in place of the user's. elfutils' client races its
 * servers and keeps the winner for good, so the small file cannot be one more of them. The relay
 * first asks the user's cache and servers as the tool would have, and the tool gets a cache that is
 * thrown away.
 */
#pragma once

#include "fs/tools/run/launch.h"

/* Set the first four, and zero the rest. */
struct relay {
    struct launch *launch;
    const char *servers;    /* the user's, as DEBUGINFOD_URLS lists them; may be NULL */
    const char *small_kind; /* the request that a small file answers, such as "debuginfo" */
    bool finds_by_symbols;  /* the tool is to find a name among the symbols, not in the DWARF */

    struct private_server server;
    char cache[PATH_MAX]; /* the tool's; it does not exist yet */
};

/* Starts it in the attendant, and points this process's DEBUGINFOD_ variables at it. */
bool relay_start(struct relay *relay, struct error *error);
