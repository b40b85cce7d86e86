#include "convert/base/system.h"

#include "convert/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NANOSECONDS_PER_SECOND 1e9

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / NANOSECONDS_PER_SECOND;
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline)
{
    struct timespec until = {.tv_sec = (time_t)deadline};
    until.tv_nsec = (long)((deadline - (double)until.tv_sec) * NANOSECONDS_PER_SECOND);
    return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) == 0;
}

void close_descriptor(int *descriptor)
{
    const int saved = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    errno = saved;
}

bool write_all(int descriptor, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written =
            TEMP_FAILURE_RETRY(write(descriptor, (const uint8_t *)data + done, size - done));
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

bool read_all_at(int descriptor, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = TEMP_FAILURE_RETRY(
            pread(descriptor, (uint8_t *)data + done, size - done, (off_t)(offset + done)));
        if (got == 0)
            errno = EIO;
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

bool read_file(int directory, const char *path, size_t limit, struct buffer *out)
{
    CLEANUP(close_descriptor) int file = openat(directory, path, O_RDONLY | O_CLOEXEC);
    const size_t start = out->size;
    while (file >= 0 && buffer_reserve(out, 4 * KIB)) {
        const ssize_t got =
            TEMP_FAILURE_RETRY(read(file, out->data + out->size, out->capacity - out->size));
        if (got <= 0) {
            out->data[out->size] = 0;
            return got == 0;
        }
        out->size += (size_t)got;
        if (out->size - start > limit) {
            errno = EFBIG;
            break;
        }
    }
    return false;
}

int reopen_descriptor(int descriptor, int flags)
{
    char path[64];
    format_array(path, "/proc/self/fd/%d", descriptor);
    return open(path, flags | O_CLOEXEC | O_NOCTTY);
}

bool make_directories(const char *path, uint32_t mode)
{
    CLEANUP(free_string) char *copy = strdup(path);
    if (!copy)
        return false;
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(copy, mode); /* A failure here shows up below. */
        *slash = '/';
    }
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the analyzer does not know CLEANUP. */
    return mkdir(copy, mode) == 0 || errno == EEXIST;
}

int open_temporary_file(void)
{
    const char *const directories[] = {secure_getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        char path[PATH_MAX];
        if (!directories[i] || !directories[i][0] ||
            !format_array(path, "%s/gsymfs-XXXXXX", directories[i]))
            continue;
        const int file = mkostemp(path, O_CLOEXEC);
        if (file >= 0) {
            unlink(path);
            return file;
        }
    }
    return -1;
}
