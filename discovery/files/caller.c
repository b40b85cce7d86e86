#include "discovery/files/caller.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/proc.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xxhash.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

enum { DECIMAL = 10, HEXADECIMAL = 16 };

void caller_init(struct caller *caller, const struct surroundings *daemon, uint32_t uid,
                 uint32_t gid, pid_t thread)
{
    memset(caller, 0, offsetof(struct caller, credentials.groups));
    caller->daemon = daemon;
    caller->thread = thread;
    caller->credentials.uid = uid;
    caller->credentials.gid = gid;
}

static struct file_number number_of(int folder, const char *name)
{
    struct statx status;
    if (statx(folder, name, AT_STATX_DONT_SYNC, STATX_INO, &status) != 0)
        return (struct file_number){0};
    return (struct file_number){makedev(status.stx_dev_major, status.stx_dev_minor),
                                status.stx_ino};
}

/* By device and inode, so that a service in a private mount namespace still shares the root. */
static struct surroundings surroundings_at(int folder)
{
    return (struct surroundings){.root = number_of(folder, "root"),
                                 .pid_namespace = number_of(folder, "ns/pid"),
                                 .user_namespace = number_of(folder, "ns/user")};
}

void surroundings_init(struct surroundings *surroundings)
{
    CLEANUP(close_descriptor) int folder = open("/proc/self", O_PATH | O_DIRECTORY | O_CLOEXEC);
    *surroundings = surroundings_at(folder);
    surroundings->namespaces[0] = openat(folder, "ns/pid", O_PATH | O_CLOEXEC);
    surroundings->namespaces[1] = openat(folder, "ns/user", O_PATH | O_CLOEXEC);
}

void surroundings_deinit(struct surroundings *surroundings)
{
    for (size_t i = 0; i < COUNT_OF(surroundings->namespaces); i++)
        close_descriptor(&surroundings->namespaces[i]);
}

static bool is_same(struct file_number left, struct file_number right)
{
    return left.inode && left.inode == right.inode && left.device == right.device;
}

void caller_identify(struct caller *caller)
{
    struct credentials *credentials = &caller->credentials;
    if (caller->is_identified)
        return;
    caller->is_identified = true;
    caller->process = 0;
    CLEANUP(buffer_deinit) struct buffer status = {0};
    CLEANUP(close_descriptor) int folder = open_status(caller->thread, &status);
    /* The last of the four IDs is the one used for files. A mismatch means another process. */
    if (folder < 0 || status_number(&status, "Uid", DECIMAL) != credentials->uid ||
        status_number(&status, "Gid", DECIMAL) != credentials->gid)
        return;
    caller->process = (pid_t)status_number(&status, "Tgid", DECIMAL);
    caller->is_this_daemon = caller->process == getpid();
    const struct surroundings theirs = surroundings_at(folder);
    caller->has_same_root = is_same(theirs.root, caller->daemon->root);
    caller->has_same_pids = is_same(theirs.pid_namespace, caller->daemon->pid_namespace);
    if (is_same(theirs.user_namespace, caller->daemon->user_namespace))
        credentials->capabilities = status_number(&status, "CapEff", HEXADECIMAL);
    uint64_t group = 0;
    for (const char *at = status_field(&status, "Groups");
         credentials->group_count < MAX_GROUPS && status_next_number(&at, DECIMAL, &group);)
        credentials->groups[credentials->group_count++] = (uint32_t)group;
}

uint64_t caller_fingerprint(const struct caller *caller, uint64_t seed)
{
    const struct credentials *credentials = &caller->credentials;
    return XXH3_64bits_withSeed(credentials, credentials_size(credentials), seed) | 1;
}

bool thread_wants_to_leave(pid_t thread)
{
    const uint64_t commands =
        SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGTERM);
    const uint64_t harmless_by_default =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) |
        SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
    CLEANUP(buffer_deinit) struct buffer status = {0};
    CLEANUP(close_descriptor) int folder = open_status(thread, &status);
    if (folder < 0)
        return true;
    const uint64_t pending = (status_number(&status, "SigPnd", HEXADECIMAL) |
                              status_number(&status, "ShdPnd", HEXADECIMAL)) &
                             ~status_number(&status, "SigBlk", HEXADECIMAL) &
                             ~status_number(&status, "SigIgn", HEXADECIMAL);
    return pending &
           (commands | ~(status_number(&status, "SigCgt", HEXADECIMAL) | harmless_by_default));
}
