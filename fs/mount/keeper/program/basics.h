/* The keeper's log, clock and descriptors. It shares no code with the server that it outlives. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define NEVER INT64_MAX
#define LOG_PREFIX "gsymfs: "

/* In milliseconds, as all times here are. */
int64_t now(void);

/* For poll. */
int time_until(int64_t deadline);

/* Closes it unless it is negative, and sets it to -1. */
void let_go(int *descriptor);

/* Writes a line to standard error, or to syslog once told to. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
void say_to_syslog(void);

/* Such as "was killed by signal 9 (Killed)", from what waitpid gave. Valid until the next call. */
const char *describe_end(int status);
