/* The cache's files as the filesystem sees them: who owns them, where they are, and their room. */
#pragma once

#include "cache/inheritance.h"
#include "convert/base/error.h"

#include <limits.h>
#include <pthread.h>
#include <sys/types.h>

enum file_role { FILE_DATABASE, FILE_LOG, FILE_LOG_INDEX, FILE_LOCK, FILE_ROLE_COUNT };

struct file_key {
    dev_t device;
    ino_t inode; /* 0 for a file that is not there */
};

/* Only files_include may be called without the cache's write_lock. */
struct files {
    char path[PATH_MAX]; /* of the database */
    char owner[PATH_MAX];
    const struct inheritance *inheritance;
    int lock_file;
    int locked_database; /* shares its lock with the descriptor that files_open_database gave */
    bool has_reserve;
    pthread_mutex_t keys_lock;
    struct file_key keys[FILE_ROLE_COUNT]; /* of the files in use */
};

/* Goes on with the locks of the process before, if there was one. */
void files_inherit(struct files *files, struct inheritance *inheritance);

/* Has the locks kept for the process after, now and whenever they change. */
void files_pass_on(struct files *files, const struct inheritance *inheritance);

/* After every connection. */
void files_close(struct files *files);

/* Makes the folder and takes the lock file, unless it has it. ERROR_BUSY if another process does.
 */
bool files_take_ownership(struct files *files, struct error *error);

/*
 * Opens or creates the database, and keeps other processes from it even if the lock file is
 * deleted. Close the descriptor only after every connection, or they lose their locks.
 */
int files_open_database(struct files *files, struct error *error);

/* Takes the database and its log that are at the path now to be the ones in use. */
void files_remember(struct files *files);
bool files_include(struct files *files, struct file_key key);

/* Whether the file in use is still at its path. */
bool files_in_place(const struct files *files, enum file_role role);

/* Deletes the log of the database in use, so that it is not applied to another. */
void files_delete_log(const struct files *files);

/* Renames the database and its log. `name` gets the database's new path. */
bool files_set_aside(const struct files *files, int64_t time, char name[PATH_MAX],
                     struct error *error);

uint64_t files_free_space(const struct files *files);

/* Removing results takes room in the log, so some disk space is held back for it. */
void files_take_reserve(struct files *files);
void files_release_reserve(struct files *files);
