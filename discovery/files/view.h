/* A file tree as one user sees it. Every path that discovery opens goes through here. */
#pragma once

#include "convert/base/vector.h"
#include "discovery/files/identity.h"
#include "discovery/files/rights.h"
#include "discovery/files/watch.h"

/*
 * All zeros is the process's own view, in which paths mean what they mean to open(). A guarded
 * view never leaves its root, and never enters /proc, /sys or a gsymfs mount.
 */
struct view {
    bool is_guarded;
    int root;
    const char *prefix;               /* the root's own path, or NULL if it is "/" */
    const struct credentials *caller; /* NULL for the process's own rights */
    const struct credentials *own;

    /* Each of these may be NULL. A file that is off limits is never opened but with O_PATH. */
    bool (*is_off_limits)(void *context, dev_t device, ino_t inode);
    void *off_limits_context;
    struct watch *watch;         /* is told of all that the answers depend on */
    struct spellings *spellings; /* makes view_find_spellings fast */
};

struct found {
    int descriptor;
    struct stat status;
    bool is_link;        /* the last name of the path asked for was a symbolic link */
    char path[PATH_MAX]; /* canonical, and absolute within the view */
};

#define FOUND_NOTHING ((struct found){.descriptor = -1})

void found_close(struct found *found);

/* Finds a regular file or a folder, and opens it with O_PATH. Errors do not repeat the path. */
bool view_find(const struct view *view, const char *path, struct found *found, struct error *error);

/* Whether any user at all could find this path in a guarded view. In doubt, false. */
bool view_is_public(const struct view *view, const char *path);

/* Makes what view_find found readable. It is closed on failure. */
bool view_reopen(const struct view *view, struct found *found, struct error *error);

/* Finds a regular file and opens it for reading. */
bool view_open(const struct view *view, const char *path, struct found *found, struct error *error);

/* Appends the names in a folder that view_find found, sorted. */
bool view_list(const struct view *view, struct found *folder, string_list *names,
               struct error *error);

enum view_glance { GLANCE_FOUND, GLANCE_MISSING, GLANCE_UNKNOWN };

/*
 * A stat with the daemon's rights, from the kernel's memory alone, so it never waits for a disk, a
 * network or FUSE. The status of a remote file is the last that the kernel heard. The answer is
 * unknown for a path with a link in it, for a missing name on tmpfs, and before Linux 5.12.
 */
enum view_glance view_glance(const struct view *view, const char *canonical_path,
                             struct stat *status);

/* A text that changes whenever the file does. */
void found_identity(const struct found *found, char identity[IDENTITY_SIZE]);

/* Joins a folder's path and a name. False if the result is too long. */
bool join_path(char out[PATH_MAX], const char *folder, const char *name);
