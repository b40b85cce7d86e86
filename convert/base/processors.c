#include "convert/base/processors.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

/* Reads up to two positive numbers from a cgroup file; "max" and -1 read as 0. */
static void read_numbers(const char *directory, const char *name, int64_t numbers[2])
{
    char path[PATH_MAX];
    CLEANUP(buffer_deinit) struct buffer content = {0};
    numbers[0] = numbers[1] = 0;
    if (!format_array(path, "%s/%s", directory, name) || !read_file(AT_FDCWD, path, KIB, &content))
        return;
    char *rest;
    numbers[0] = strtoll(buffer_string(&content), &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

/* The tightest quota, in whole processors, on a cgroup and those above it. */
static uint32_t apply_quota(uint32_t processors, const char *hierarchy, const char *group,
                            bool unified)
{
    char directory[PATH_MAX];
    if (!format_array(directory, "%s%s", hierarchy, group))
        return processors;
    for (; strlen(directory) >= strlen(hierarchy); *strrchr(directory, '/') = 0) {
        int64_t quota[2];
        int64_t period[2];
        read_numbers(directory, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
        if (quota[0] > 0 && !unified) {
            read_numbers(directory, "cpu.cfs_period_us", period);
            quota[1] = period[0];
        }
        if (quota[0] > 0 && quota[1] > 0)
            processors = (uint32_t)MIN((quota[0] + quota[1] - 1) / quota[1], processors);
    }
    return processors;
}

uint32_t available_processors(void)
{
    cpu_set_t allowed;
    const int64_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                              ? CPU_COUNT(&allowed)
                              : sysconf(_SC_NPROCESSORS_ONLN);
    uint32_t processors = (uint32_t)MIN(MAX(count, 1), MAX_PROCESSORS);

    CLEANUP(buffer_deinit) struct buffer groups = {0};
    if (!read_file(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &groups))
        return processors;
    /* Each line is NUMBER:CONTROLLERS:PATH, and version 2 names no controllers. */
    for (char *rest = (char *)groups.data, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        for (const char *name; line && (name = strsep(&controllers, ","));) {
            if (name[0] == 0)
                processors = apply_quota(processors, "/sys/fs/cgroup", line, true);
            else if (strcmp(name, "cpu") == 0)
                processors = apply_quota(processors, "/sys/fs/cgroup/cpu", line, false);
        }
    }
    return processors;
}
