/* What each name in the mount is, for one caller. Nothing here waits for a worker or a server. */
#pragma once

#include "fs/mount/state.h"

#define CONTROL_FOLDER "/.gsymfs"

struct entry {
    enum node_kind kind;
    char subject[PATH_MAX]; /* as for a node */
    bool is_common;         /* a folder that all who reach the mount may know of */
    struct answer answer;
};

void entry_deinit(struct entry *entry);

/* Call entry_deinit even if it fails. The error is in the entry's answer. */
bool namespace_lookup(struct mount *mount, struct caller *caller, const char *folder,
                      const char *name, struct entry *entry);

/* Whether a file is there even though it cannot be read, so that `ls -l` works and .info explains.
 */
static inline bool exists_despite(const struct error *error)
{
    return error->kind == ERROR_DAMAGED || error->kind == ERROR_LIMIT ||
           error->kind == ERROR_CRASHED;
}

/* Appends the folder's names, sorted. The first character of each is its DT_ type. */
bool namespace_list(struct mount *mount, struct caller *caller, const char *folder,
                    string_list *names, struct error *error);
