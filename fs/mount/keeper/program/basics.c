#include "fs/mount/keeper/program/basics.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

static bool uses_syslog;

int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

int time_until(int64_t deadline)
{
    const int64_t rest = deadline - now();
    return (int)MIN(MAX(rest, 0), INT_MAX);
}

void let_go(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

void say(const char *format, ...)
{
    char line[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (uses_syslog)
        syslog(LOG_NOTICE, "%s", line);
    else
        dprintf(STDERR_FILENO, LOG_PREFIX "%s\n", line);
}

void say_to_syslog(void)
{
    openlog("gsymfs", LOG_PID, LOG_DAEMON);
    uses_syslog = true;
}

const char *describe_end(int status)
{
    static char text[128];
    if (WIFSIGNALED(status))
        snprintf(text, sizeof text, "was killed by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(text, sizeof text, "ended with status %d", WEXITSTATUS(status));
    return text;
}
