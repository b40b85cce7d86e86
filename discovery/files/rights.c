/* These are raw system calls, because glibc's wrappers change every thread. */
#include "discovery/files/rights.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef SYS_setgroups32
#define SETGROUPS SYS_setgroups32
#else
#define SETGROUPS SYS_setgroups
#endif

struct capabilities {
    struct __user_cap_header_struct header;
    struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
};

/* Mirrors what the kernel keeps for this thread. */
static _Thread_local struct {
    const struct credentials *caller; /* NULL while it has the process's own rights */
    const struct credentials *own;
    uint32_t series_depth;
} loan;

static bool get_capabilities(struct capabilities *sets)
{
    *sets = (struct capabilities){.header.version = _LINUX_CAPABILITY_VERSION_3};
    return syscall(SYS_capget, &sets->header, sets->words) == 0;
}

/* `sets` supplies the permitted and inheritable sets, which are never changed. */
static bool set_effective_capabilities(struct capabilities *sets, uint64_t wanted)
{
    sets->words[0].effective = sets->words[0].permitted & (uint32_t)wanted;
    sets->words[1].effective = sets->words[1].permitted & (uint32_t)(wanted >> 32);
    return syscall(SYS_capset, &sets->header, sets->words) == 0;
}

void credentials_of_process(struct credentials *credentials)
{
    struct capabilities sets;
    get_capabilities(&sets);
    *credentials = (struct credentials){.uid = geteuid(),
                                        .gid = getegid(),
                                        .capabilities = sets.words[0].effective |
                                                        (uint64_t)sets.words[1].effective << 32};
    const int count = getgroups(MAX_GROUPS, credentials->groups);
    credentials->group_count = (uint32_t)MAX(count, 0);
}

static bool have_same_groups(const struct credentials *left, const struct credentials *right)
{
    return left->group_count == right->group_count &&
           memcmp(left->groups, right->groups, left->group_count * sizeof(uint32_t)) == 0;
}

/* An ordinary user's daemon has nothing to take from that same user. */
static bool differ(const struct credentials *caller, const struct credentials *own)
{
    if (!caller || (caller->uid == own->uid && own->capabilities == 0))
        return false;
    return caller->uid != own->uid || caller->gid != own->gid ||
           (own->capabilities & ~caller->capabilities) || !have_same_groups(caller, own);
}

/* setfsgid and setfsuid report no errors, but an invalid ID makes them tell the current one. */
static bool has_ids(const struct credentials *credentials)
{
    return (uint32_t)setfsgid((gid_t)-1) == credentials->gid &&
           (uint32_t)setfsuid((uid_t)-1) == credentials->uid;
}

static bool set_ids(const struct credentials *to, const struct credentials *from)
{
    if (!have_same_groups(to, from) && syscall(SETGROUPS, to->group_count, to->groups) != 0)
        return false;
    if (to->gid != from->gid)
        setfsgid(to->gid);
    if (to->uid != from->uid)
        setfsuid(to->uid);
    return true;
}

static bool become(const struct credentials *caller, const struct credentials *own)
{
    struct capabilities sets;
    return set_ids(caller, own) && has_ids(caller) && get_capabilities(&sets) &&
           set_effective_capabilities(&sets, caller->capabilities);
}

static void take_back(void)
{
    const struct credentials *caller = loan.caller;
    const struct credentials *own = loan.own;
    if (!caller)
        return;
    const int saved = errno;
    struct capabilities sets;
    get_capabilities(&sets);
    const uint64_t permitted = sets.words[0].permitted | (uint64_t)sets.words[1].permitted << 32;
    set_effective_capabilities(&sets, own->capabilities);
    set_ids(own, caller);
    /* Going to or from user 0 turns all permitted capabilities over files on or off. */
    if (permitted != own->capabilities || own->uid != 0)
        set_effective_capabilities(&sets, own->capabilities);
    loan.caller = NULL;
    errno = saved;
}

bool rights_assume(const struct credentials *caller, const struct credentials *own,
                   struct error *error)
{
    if (caller == loan.caller)
        return true;
    take_back();
    if (!differ(caller, own))
        return true;
    loan.caller = caller;
    loan.own = own;
    if (become(caller, own))
        return true;
    take_back();
    return fail(error, ERROR_DENIED,
                "gsymfs cannot act for user %u: serving paths to other users needs root, with "
                "CAP_SETUID and CAP_SETGID",
                caller->uid);
}

void rights_restore(const struct credentials *caller, const struct credentials *own)
{
    if (loan.series_depth == 0 && loan.caller == caller && loan.own == own)
        take_back();
}

void rights_begin_series(void)
{
    loan.series_depth++;
}

void rights_end_series(void)
{
    if (--loan.series_depth == 0)
        take_back();
}
