/* System calls, finished: whole reads and writes, clocks, descriptors. Failures set errno. */
#pragma once

#include "convert/base/buffer.h"
#include "convert/base/error.h"

#include <pthread.h>

/* Seconds on the monotonic clock. */
double clock_seconds(void);

/* Waits for a signal or for clock_seconds() to reach `deadline`. False once it has. */
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline);

/* Closes a descriptor unless it is negative, and sets it to -1. Keeps errno. */
void close_descriptor(int *descriptor);

bool write_all(int descriptor, const void *data, size_t size);

/* Fails with EIO if the file ends first. */
bool read_all_at(int descriptor, void *data, size_t size, uint64_t offset);

/* Appends a file and terminates the buffer with NUL. Fails with EFBIG past `limit` bytes. */
bool read_file(int directory, const char *path, size_t limit, struct buffer *out);

/* Opens afresh the file behind a descriptor, checking the thread's rights. */
int reopen_descriptor(int descriptor, int flags);

/* Creates a directory and its missing parents. */
bool make_directories(const char *path, uint32_t mode);

/* A file with no name under $TMPDIR, else /var/tmp, else /tmp. It is gone once closed. */
int open_temporary_file(void);
