/*
 * The *old files*: databases that were damaged or deleted, and are read until their rescue ends.
 * A damaged one has a name that lets any later process find it. The keeper holds them all.
 * Only remains_read and remains_note may be called without write_lock.
 */
#pragma once

#include "cache/files.h"
#include "cache/salvage.h"

struct old_file {
    struct salvage salvage;
    struct file_key key;
    uint64_t identity;
    char path[PATH_MAX]; /* where it is, if it is set aside */

    /* How far the rescue has got with making errands. */
    size_t relics_done;
    bool has_unknown_losses, is_taken_up;
};

struct remains {
    pthread_rwlock_t lock; /* on the list */
    VECTOR(struct old_file *) files;
    int64_t highest_number;
};

/* Adds the database that `files` has in use. */
bool remains_add_current(struct remains *remains, const struct files *files, struct error *error);

/* Adds those of the process before, and those that were set aside. */
bool remains_inherit(struct remains *remains, const struct files *files,
                     struct inheritance *inheritance, struct error *error);
bool remains_gather(struct remains *remains, const struct files *files, struct error *error);

const struct old_file *remains_find(const struct remains *remains, const char *path);

/* Whether the next process would find the file without the keeper. */
bool old_file_is_set_aside(const struct old_file *file);

/* Whether it is ours to destroy. One that was moved or linked elsewhere is not. */
bool old_file_is_disposable(const struct old_file *file);

/*
 * Copies a file that is not set aside to the name that it would have. On a full disk a disposable
 * one is destroyed on the way, so it must not be read afterwards.
 */
bool old_file_save(const struct old_file *file, const struct files *files,
                   struct heartbeat *heartbeat, struct error *error);

/* As chunks_read. Each chunk may come from any of the files. */
bool remains_read(struct remains *remains, int64_t number, const struct result_facts *facts,
                  uint8_t *data, size_t size, uint64_t offset);

/* Whether every chunk has a record. It reads nothing. */
bool remains_have_chunks(const struct remains *remains, int64_t number, uint64_t size);

/* Appends the note of the last file that has it. */
bool remains_note(struct remains *remains, const char *name, struct buffer *out);

/* Closes them, and leaves them to the next process. */
void remains_close(struct remains *remains);

/* Closes them for good. */
void remains_retire(struct remains *remains, const struct files *files);
