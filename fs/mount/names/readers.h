/* Which GSYM files each living process has opened, or failed to get. Any thread may use it. */
#pragma once

#include "convert/base/table.h"

#include <pthread.h>
#include <sys/queue.h>
#include <sys/types.h>

struct readers {
    pthread_mutex_t lock;
    TAILQ_HEAD(, reader) all; /* the longest unchecked first */
    size_t count, names;
};

void readers_init(struct readers *readers);
void readers_deinit(struct readers *readers);

/* Names are paths and IDs. An empty one is ignored. */
void readers_add(struct readers *readers, pid_t process, const char *path, const char *id);

/* Also true whenever there is no room to keep track of this process. */
bool readers_have(struct readers *readers, pid_t process, const char *name);

/* Records that the process was led to this path by its basename. */
void readers_add_link(struct readers *readers, pid_t process, const char *path);

/* In doubt, false. */
bool readers_have_link(struct readers *readers, pid_t process, const char *path);

/* Forgets some of the processes that have ended. */
void readers_expire(struct readers *readers);
