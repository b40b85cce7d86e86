/*
 * With the sysctl fs.fuse.default_request_timeout or max_request_timeout, the kernel ends the whole
 * mount when one request outlasts the timeout. It takes their values as the mount begins, and a
 * request that is sent again keeps its age. So the ledger has the timeout, and the requests' ages.
 *
 * A request may wait for a server, then with any number of servers, and then for a server again.
 * Each of those waits gets a share of the timeout.
 */
#pragma once

#include "fs/mount/fuse/ledger.h"

struct kernel_timeout;

/* In seconds: what a mount that begins now gets, or 0 for none. */
double kernel_timeout_now(void);

/* How long the keeper may let calls wait for a server. For all three, 0 is for ever. */
double keeper_max_wait(double timeout, double max_wait);

/* The mount's, which lies in its ledger. NULL for want of memory. */
struct kernel_timeout *kernel_timeout_of(struct ledger *ledger);

double kernel_timeout_seconds(const struct kernel_timeout *timeout);

/*
 * When the request with this number, which has just been read, must be answered: by
 * clock_seconds(), or DBL_MAX. For one thread at a time.
 */
double kernel_timeout_deadline(struct kernel_timeout *timeout, uint64_t request, double now);
