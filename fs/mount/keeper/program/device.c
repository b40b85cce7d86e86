#include "fs/mount/keeper/program/device.h"

#include "fs/mount/keeper/program/basics.h"
#include "fs/mount/keeper/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* FUSE_NOTIFY_RESEND, and FUSE_HAS_RESEND as it lies in flags2. Debian 12's headers lack both. */
enum { NOTIFY_RESEND = 7, HAS_RESEND = 1 << 7 };

/*
 * Without PARALLEL_DIROPS one slow disk stalls every lookup in a folder. AUTO_INVAL_DATA is left
 * out because bytes never change, so no read need ask for attributes.
 */
#define FEATURES                                                                                   \
    (FUSE_ASYNC_READ | FUSE_ATOMIC_O_TRUNC | FUSE_DO_READDIRPLUS | FUSE_READDIRPLUS_AUTO |         \
     FUSE_ASYNC_DIO | FUSE_PARALLEL_DIROPS)

static struct {
    struct fuse_in_header header;
    union {
        struct fuse_init_in init;
        struct fuse_release_in release;
        char room[LARGEST_TRANSFER + REQUEST_HEADER_ROOM];
    };
} request;

static bool write_to_kernel(int descriptor, uint64_t unique, int32_t code, struct iovec body)
{
    struct fuse_out_header header = {(uint32_t)(sizeof header + body.iov_len), code, unique};
    return writev(descriptor, (struct iovec[]){{&header, sizeof header}, body}, 2) > 0;
}

static void set_blocking(int descriptor, bool is_blocking)
{
    ioctl(descriptor, FIONBIO, &(int){!is_blocking});
}

bool device_open(struct device *device, int descriptor)
{
    set_blocking(descriptor, false);
    if (read(descriptor, &request, sizeof request) < 0)
        return false;
    errno = EPROTO;
    if (request.header.opcode != FUSE_INIT)
        return false;
    const bool has_resend = request.init.flags & FUSE_INIT_EXT && request.init.flags2 & HAS_RESEND;
    *device = (struct device){descriptor, has_resend && !getenv("GSYMFS_NO_RESEND")};
    struct fuse_init_out reply = {.major = FUSE_KERNEL_VERSION,
                                  .minor = KEEPER_FUSE_MINOR,
                                  .max_readahead = request.init.max_readahead,
                                  .flags = request.init.flags & FEATURES,
                                  .max_write = LARGEST_TRANSFER};
    return write_to_kernel(descriptor, request.header.unique, 0,
                           (struct iovec){&reply, sizeof reply});
}

/* The kernel fails what was read from a clone when the clone is closed, so nothing hangs. */
int device_lend(const struct device *device)
{
    if (device->can_resend) {
        set_blocking(device->descriptor, true);
        return fcntl(device->descriptor, F_DUPFD_CLOEXEC, 0);
    }
    int clone = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (clone >= 0 && ioctl(clone, FUSE_DEV_IOC_CLONE, &device->descriptor) != 0)
        let_go(&clone);
    return clone;
}

void device_take_back(const struct device *device)
{
    set_blocking(device->descriptor, false);
    if (device->can_resend)
        write_to_kernel(device->descriptor, 0, NOTIFY_RESEND, (struct iovec){0});
}

uint64_t device_refuse(const struct device *device)
{
    if (read(device->descriptor, &request, sizeof request) < 0)
        return 0;
    const uint32_t code = request.header.opcode;
    if (code != FUSE_FORGET && code != FUSE_BATCH_FORGET && code != FUSE_INTERRUPT)
        write_to_kernel(device->descriptor, request.header.unique, -ETIMEDOUT, (struct iovec){0});
    return code == FUSE_RELEASE || code == FUSE_RELEASEDIR ? request.release.fh : 0;
}

bool device_is_unmounted(const struct device *device)
{
    return poll(&(struct pollfd){.fd = device->descriptor}, 1, 0) == 1;
}

void device_unmount(const struct device *device, char *mountpoint)
{
    static char program[] = "fusermount3";
    static char flags[] = "-uqz";
    pid_t child = 0;
    /* What is at that path now may be another mount. */
    if (device_is_unmounted(device) || umount2(mountpoint, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        return;
    char *const arguments[] = {program, flags, mountpoint, NULL};
    if (posix_spawnp(&child, program, NULL, NULL, arguments, environ) == 0)
        waitpid(child, NULL, 0);
}
