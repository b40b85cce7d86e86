#include "convert/base/allowance.h"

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

/* Gives the limit that one cgroup's folder sets, or 0. `is_unified` is for version 2. */
typedef uint64_t limit_reader(const char *directory, bool is_unified);

/* In whole processors. */
static uint64_t read_processor_limit(const char *directory, bool is_unified)
{
    int64_t quota[2];
    int64_t period[2];
    read_numbers(directory, is_unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (quota[0] > 0 && !is_unified) {
        read_numbers(directory, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (uint64_t)((quota[0] + quota[1] - 1) / quota[1]) : 0;
}

static uint64_t read_memory_limit(const char *directory, bool is_unified)
{
    int64_t limit[2];
    read_numbers(directory, is_unified ? "memory.max" : "memory.limit_in_bytes", limit);
    return (uint64_t)MAX(limit[0], 0);
}

/* The tightest limit on a cgroup and those above it. `controller` is empty for version 2. */
static uint64_t tighten(uint64_t limit, const char *controller, const char *group,
                        limit_reader *read_limit)
{
    char directory[PATH_MAX];
    format_array(directory, "/sys/fs/cgroup%s%s", controller[0] ? "/" : "", controller);
    const size_t top = strlen(directory);
    if (!format_into(directory + top, sizeof directory - top, "%s", group))
        return limit;
    for (; strlen(directory) >= top; *strrchr(directory, '/') = 0) {
        const uint64_t own = read_limit(directory, controller[0] == 0);
        limit = own ? MIN(own, limit) : limit;
    }
    return limit;
}

static uint64_t apply_cgroups(uint64_t limit, const char *controller, limit_reader *read_limit)
{
    CLEANUP(buffer_deinit) struct buffer groups = {0};
    if (!read_file(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &groups))
        return limit;
    /* Each line is NUMBER:CONTROLLERS:PATH, and version 2 names no controllers. */
    for (char *rest = (char *)groups.data, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        for (const char *name; line && (name = strsep(&controllers, ","));)
            if (name[0] == 0 || strcmp(name, controller) == 0)
                limit = tighten(limit, name, line, read_limit);
    }
    return limit;
}

uint32_t available_processors(void)
{
    cpu_set_t allowed;
    const int64_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                              ? CPU_COUNT(&allowed)
                              : sysconf(_SC_NPROCESSORS_ONLN);
    const int64_t processors = MIN(MAX(count, 1), MAX_PROCESSORS);
    return (uint32_t)apply_cgroups((uint64_t)processors, "cpu", read_processor_limit);
}

uint64_t available_memory(void)
{
    const uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    return apply_cgroups(installed, "memory", read_memory_limit);
}
