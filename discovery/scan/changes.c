#include "discovery/scan/changes.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define WRITE_EVENTS (IN_CREATE | IN_MOVED_TO | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB)

void changes_init(struct changes *changes)
{
    changes->events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

void changes_deinit(struct changes *changes)
{
    close_descriptor(&changes->events);
}

void changes_listen(const struct changes *changes, int folder)
{
    char path[32];
    format_array(path, "/proc/self/fd/%d", folder);
    inotify_add_watch(changes->events, path, WRITE_EVENTS | IN_MASK_ADD);
}

static ssize_t pending_bytes(const struct changes *changes)
{
    int size = 0;
    return ioctl(changes->events, FIONREAD, &size) == 0 ? size : 0;
}

bool changes_are_pending(const struct changes *changes)
{
    return pending_bytes(changes) > 0;
}

bool changes_take(const struct changes *changes)
{
    const ssize_t pending = pending_bytes(changes);
    for (ssize_t left = pending; left > 0;) {
        char events[16 * KIB];
        const ssize_t size = read(changes->events, events, sizeof events);
        if (size <= 0)
            break;
        left -= size;
    }
    return pending > 0;
}
