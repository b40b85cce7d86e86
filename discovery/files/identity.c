#include "discovery/files/identity.h"

#include "convert/base/text.h"

#include <time.h>

/* The kernel's clock ticks at least every 10 ms, as exFAT's does. FAT counts in pairs of seconds.
 */
#define FINE_TICK_SECONDS 0.02
#define COARSE_TICK_SECONDS 2.02

/* An identity is these numbers in hexadecimal, each followed by its separator, then the path. */
static const char separators[] = ":::.:.:";
enum { NUMBER_COUNT = sizeof separators - 1, MAX_DIGITS = 16, CHANGE_TIME_PLACE = 5 };

struct numbers {
    uint64_t values[NUMBER_COUNT]; /* the device is first */
};

static struct numbers numbers_of(const struct stat *status)
{
    return (struct numbers){{status->st_dev, status->st_ino, (uint64_t)status->st_size,
                             (uint64_t)status->st_mtim.tv_sec, (uint64_t)status->st_mtim.tv_nsec,
                             (uint64_t)status->st_ctim.tv_sec, (uint64_t)status->st_ctim.tv_nsec}};
}

/* Returns the path, or NULL. */
static const char *parse(const char *identity, struct numbers *numbers)
{
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        const size_t digits = strspn(identity, "0123456789abcdef");
        if (digits == 0 || digits > MAX_DIGITS || identity[digits] != separators[i])
            return NULL;
        numbers->values[i] = strtoull(identity, NULL, 16);
        identity += digits + 1;
    }
    return identity;
}

void identity_format(const struct stat *status, const char *path, char identity[IDENTITY_SIZE])
{
    format_into(identity, IDENTITY_SIZE, "%jx:%jx:%jx:%jx.%lx:%jx.%lx:%s",
                (uintmax_t)status->st_dev, (uintmax_t)status->st_ino, (uintmax_t)status->st_size,
                (uintmax_t)status->st_mtime, status->st_mtim.tv_nsec, (uintmax_t)status->st_ctime,
                status->st_ctim.tv_nsec, path);
}

bool identity_matches(const char *identity, const struct stat *status)
{
    const struct numbers actual = numbers_of(status);
    struct numbers stored;
    if (!parse(identity, &stored))
        return false;
    stored.values[0] = actual.values[0];
    return memcmp(&stored, &actual, sizeof actual) == 0;
}

const char *identity_path(const char *identity)
{
    struct numbers ignored;
    return parse(identity, &ignored);
}

bool status_is_same(const struct stat *left, const struct stat *right)
{
    const struct numbers left_numbers = numbers_of(left);
    const struct numbers right_numbers = numbers_of(right);
    return memcmp(&left_numbers, &right_numbers, sizeof left_numbers) == 0;
}

int64_t identity_change_time(const char *identity)
{
    struct numbers numbers = {0};
    parse(identity, &numbers);
    return (int64_t)numbers.values[CHANGE_TIME_PLACE];
}

double status_age(const struct stat *status)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const struct timespec changed = status->st_ctim;
    return difftime(now.tv_sec, changed.tv_sec) + (double)(now.tv_nsec - changed.tv_nsec) / 1e9;
}

bool status_is_recent(const struct stat *status)
{
    const double age = status_age(status);
    const double tick = status->st_ctim.tv_nsec ? FINE_TICK_SECONDS : COARSE_TICK_SECONDS;
    return age > -tick && age < tick;
}
