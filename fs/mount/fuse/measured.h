/*
 * The texts whose true size a stat has just given. A text may come out longer or shorter each time,
 * so the open that follows gets the one that was measured. Any thread may use it.
 */
#pragma once

#include "fs/mount/service/files.h"

#include <pthread.h>

enum { MAX_MEASURED_TEXTS = 32 };

struct measured_text {
    uint64_t key; /* 0 once it has been read */
    double time;
    struct result *result;
};

/* Its owner sets the lock, and zeroes the rest. */
struct measured {
    pthread_mutex_t lock;
    struct measured_text texts[MAX_MEASURED_TEXTS];
};

/* The result stays the caller's. Adding one again does not make it younger. */
void measured_add(struct measured *measured, uint64_t key, struct result *result);

/* The number of this key's result, if that is unread and at most so old. Otherwise 0. */
int64_t measured_find(struct measured *measured, uint64_t key, double seconds);

/* The next open is to get a fresh text. The result may be any. */
void measured_note_read(struct measured *measured, const struct result *result);

/* Lets go of the texts that were added before this time of clock_seconds(). */
void measured_expire(struct measured *measured, double time);
