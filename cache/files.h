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

bool is_same_file(struct file_key one, struct file_key other);
struct file_key key_of_path(const char *path);
struct file_key key_of_descriptor(int descriptor);

/* Only files_include may be called without the cache's write_lock. */
struct files {
    char path[PATH_MAX]; /* of the database */
    char owner[PATH_MAX];
    const struct inheritance *inheritance; /* is told of each descriptor below */
    int lock_file;
    /* These keep the bytes if the names go. Closing `database` drops SQLite's locks. */
    int database, log;
    bool is_used; /* the database has been opened whole, here or by the process before */
    bool has_reserve;
    pthread_mutex_t keys_lock;
    struct file_key keys[FILE_ROLE_COUNT]; /* of the files in use */
};

/* Goes on with the files and locks of the process before. */
void files_inherit(struct files *files, struct inheritance *inheritance);

/* After every connection. */
void files_close(struct files *files);

/* Makes the folder and takes the lock file, unless it has it. ERROR_BUSY if another process does.
 */
bool files_take_ownership(struct files *files, struct error *error);

/*
 * Opens or creates the database, and keeps other processes from it even if the lock file is
 * deleted. A log that was deleted is first written into it. There must be no connection.
 * ERROR_DAMAGED if the file in use has been emptied, or lacks what its log has.
 */
bool files_open_database(struct files *files, struct error *error);

/* Takes hold of the log that SQLite has just opened, unless it holds one. */
void files_hold_log(struct files *files);

/* Whether the log that it holds has been deleted. */
bool files_lack_log(const struct files *files);

/* Makes the database that connections have just opened the one in use, also for a successor. */
void files_use(struct files *files);
bool files_include(struct files *files, struct file_key key);

/* Whether the file in use is still at its path. */
bool files_in_place(const struct files *files, enum file_role role);

/* Whether the database and its log are in place, and it is not empty. */
bool files_are_whole(const struct files *files);

/* After every connection. Leaving also deletes its log, so that it is not applied to another. */
void files_close_database(struct files *files);
void files_leave_database(struct files *files);

/* A number that is the same in every process, and no later file's. A copy has it in its name. */
uint64_t identity_of_descriptor(int descriptor);
uint64_t identity_in_name(const char *path);

/* The name that says that a database's rescue is under way. */
void files_name_set_aside(const struct files *files, uint64_t identity, char name[PATH_MAX]);

/* Gives that name to the database at the path. */
bool files_set_aside(const struct files *files, uint64_t identity, struct error *error);

/* Appends the paths of such databases. False if memory runs out. */
bool files_list_set_aside(const struct files *files, string_list *paths);

/* Gives the descriptor of one, and that of its log. Either may be -1. */
int open_set_aside(const char *path, int *log);

/* Gives a new, empty one, or -1. Until it is closed, open_set_aside waits in every process. */
int create_set_aside(const char *path);

/* The same for one that an earlier process created. It gives -1 if there is none but `original`. */
int files_reopen_copy(const struct files *files, const char *path, int original);

/* The name that it has after its rescue. */
void files_name_rescued(const struct files *files, int64_t time, char name[PATH_MAX]);

/* Its log goes with it. */
bool rename_database(const char *from, const char *to);

uint64_t files_free_space(const struct files *files);

/* Removing results takes room in the log, so some disk space is held back for it. */
void files_take_reserve(struct files *files);
void files_release_reserve(struct files *files);
