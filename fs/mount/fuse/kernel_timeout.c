#include "fs/mount/fuse/kernel_timeout.h"

#include "convert/base/system.h"
#include "fs/mount/service/service.h"

#include <fcntl.h>
#include <float.h>

#define SYSCTL_FOLDER "/proc/sys/fs/fuse/"

/* In seconds. The kernel takes any shorter timeout for this. */
#define LEAST_TIMEOUT 15.0

/* The keeper's counts twice, which leaves a tenth for the servers' comings and goings. */
#define SERVERS_SHARE 0.5
#define KEEPERS_SHARE 0.2

/* Together they span the timeout. */
enum { PERIODS = 64 };

/* The kernel numbers its requests in rising order. */
struct period {
    double start;
    uint64_t last_request;
};

struct kernel_timeout {
    bool is_known;
    double seconds;
    uint64_t current; /* counts the periods that have had a request */
    struct period periods[PERIODS];
};

static double read_sysctl(const char *path)
{
    CLEANUP(buffer_deinit) struct buffer text = {0};
    return read_file(AT_FDCWD, path, KIB, &text) ? strtod((const char *)text.data, NULL) : 0;
}

/* Of two times for which 0 is for ever. */
static double shorter(double left, double right)
{
    return left > 0 && right > 0 ? MIN(left, right) : MAX(left, right);
}

double kernel_timeout_now(void)
{
    const double seconds = shorter(read_sysctl(SYSCTL_FOLDER "default_request_timeout"),
                                   read_sysctl(SYSCTL_FOLDER "max_request_timeout"));
    return seconds > 0 ? MAX(seconds, LEAST_TIMEOUT) : 0;
}

double keeper_max_wait(double timeout, double max_wait)
{
    return shorter(timeout * KEEPERS_SHARE, max_wait);
}

struct kernel_timeout *kernel_timeout_of(struct ledger *ledger)
{
    struct kernel_timeout *timeout = ledger_single(ledger, RECORD_TIMEOUT, sizeof *timeout);
    if (!timeout || timeout->is_known)
        return timeout;
    timeout->seconds = kernel_timeout_now();
    ledger_keep_order();
    timeout->is_known = true;
    if (timeout->seconds > 0)
        log_line("no call waits longer than %g s, because the kernel would end the mount after %g "
                 "s: see fs.fuse.default_request_timeout and fs.fuse.max_request_timeout",
                 timeout->seconds * SERVERS_SHARE, timeout->seconds);
    return timeout;
}

double kernel_timeout_seconds(const struct kernel_timeout *timeout)
{
    return timeout->seconds;
}

static void note_request(struct kernel_timeout *timeout, uint64_t request, double now)
{
    struct period *period = &timeout->periods[timeout->current % PERIODS];
    if (now < period->start + timeout->seconds / PERIODS) {
        period->last_request = MAX(period->last_request, request);
        return;
    }
    timeout->periods[(timeout->current + 1) % PERIODS] = (struct period){now, request};
    ledger_keep_order();
    timeout->current++;
}

double kernel_timeout_deadline(struct kernel_timeout *timeout, uint64_t request, double now)
{
    if (timeout->seconds == 0)
        return DBL_MAX;
    note_request(timeout, request, now);
    double first_read = now;
    for (size_t i = 0; i < PERIODS; i++)
        if (timeout->periods[i].last_request >= request)
            first_read = MIN(first_read, timeout->periods[i].start);
    return first_read + timeout->seconds * SERVERS_SHARE;
}
