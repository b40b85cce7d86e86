/* A pool of read-only connections. */
#pragma once

#include "cache/database.h"

#include <pthread.h>

enum { READER_COUNT = 4 };

/* All are opened together, because later their path may lead to another file. */
struct readers {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct database connections[READER_COUNT];
    bool is_taken[READER_COUNT];
    bool is_paused;
};

#define READERS_INITIALIZER                                                                        \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER                     \
    }

/* Waits for a free connection. A thread may have one at a time. */
struct database *readers_take(struct readers *readers);
void readers_give_back(struct readers *readers, const struct database *connection);

/* Waits until none is in use, and gives out none until readers_resume. */
void readers_pause(struct readers *readers);
void readers_resume(struct readers *readers);

/* The functions below need a paused pool, or one that no other thread knows. */

/* Opens a file of the current format, which this process has open for writing. */
bool readers_open(struct readers *readers, const char *path, struct error *error);

/*
 * Opens a file of any released format without writing anything, or else an empty cache,
 * as it does for no `path`. It fails for a file that is not ours to read. It sets `is_damaged`
 * if it meets damage.
 */
bool readers_open_alone(struct readers *readers, const char *path, bool *is_damaged,
                        struct error *error);
void readers_close(struct readers *readers);

/* One connection for a guest. False, leaving it closed, if the file is no cache of ours. */
bool reader_open_beside_owner(struct database *reader, const char *path);
