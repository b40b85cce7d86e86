#include "fs/resolve/common/log.h"

#include "convert/base/error.h"
#include "convert/base/system.h"
#include "convert/base/text.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <syslog.h>
#include <unistd.h>

static atomic_bool uses_syslog, omits_outcomes, is_silent;

void log_to_syslog(int32_t process)
{
    static char name[32];
    format_array(name, "gsymfs[%d]", process);
    openlog(name, 0, LOG_DAEMON);
    uses_syslog = true;
}

void log_without_outcomes(void)
{
    omits_outcomes = true;
}

void log_nothing(void)
{
    is_silent = true;
}

static void write_line(int priority, const char *format, va_list arguments)
{
    if (is_silent)
        return;
    char message[PATH_MAX + ERROR_MESSAGE_SIZE];
    CLEANUP(buffer_deinit) struct buffer line = {0};
    const bool is_syslog = uses_syslog;
    vsnprintf(message, sizeof message, format, arguments);
    buffer_printf(&line, "%s", is_syslog ? "" : "gsymfs: ");
    append_escaped(&line, text_of(message));
    buffer_printf(&line, "\n");
    if (is_syslog)
        syslog(priority, "%s", buffer_string(&line));
    else
        write_all(STDERR_FILENO, line.data, line.size);
}

void log_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_NOTICE, format, arguments);
    va_end(arguments);
}

void log_outcome(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!omits_outcomes)
        write_line(LOG_INFO, format, arguments);
    va_end(arguments);
}
