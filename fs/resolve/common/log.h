/* The daemon's log. Lines are escaped, and go to standard error unless told otherwise. */
#pragma once

#include "convert/base/common.h"

void log_line(const char *format, ...) PRINTF_LIKE(1);

/* The lines bear the number of `process`, the one that the user started. */
void log_to_syslog(int32_t process);

/* For commands that print each outcome themselves: log_outcome then does nothing. */
void log_without_outcomes(void);

/* A line about one conversion or failure. */
void log_outcome(const char *format, ...) PRINTF_LIKE(1);

/* For the library, whose caller owns standard error. */
void log_nothing(void);
