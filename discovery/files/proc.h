/* What /proc says of a process or a thread. */
#pragma once

#include "convert/base/buffer.h"

#include <sys/types.h>

/* Reads /proc/<thread>/status, and returns its folder, opened with O_PATH, or -1. */
int open_status(pid_t thread, struct buffer *status);

/* What follows "NAME:" there, or "". */
const char *status_field(const struct buffer *status, const char *name);

/* Steps over one number on such a line. False at its end. */
bool status_next_number(const char **at, int base, uint64_t *value);

/* The last number of a field, or 0. */
uint64_t status_number(const struct buffer *status, const char *name, int base);

/* The clock ticks from boot to its start, plus 1. 0 if it has ended. */
uint64_t birth_of(pid_t process);

/*
 * The thread whose folder in /proc shows the process's memory, program and root. That is the
 * process itself, unless its main thread has ended and others run on.
 */
pid_t living_thread_of(pid_t process);

/* Opens "/proc/<pid>" with O_PATH, as that thread's. Sets errno on failure. */
int open_process_folder(struct text path);
