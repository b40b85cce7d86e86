#include "fs/resolve/worker/sandbox.h"

#include "convert/base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static void volunteer_for_oom_killer(void)
{
    static const char highest[] = "1000";
    CLEANUP(close_descriptor) int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (file >= 0)
        write_all(file, highest, strlen(highest));
}

static bool lower_limit(__rlimit_resource_t resource, uint64_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return false;
    limit.rlim_max = limit.rlim_cur = MIN(limit.rlim_cur, value);
    return setrlimit(resource, &limit) == 0;
}

static bool set_limits(uint64_t max_memory, uint64_t max_output)
{
#ifdef GSYMFS_SANITIZED
    /* Sanitizers reserve terabytes of address space. */
    max_memory |= RLIM_INFINITY;
#endif
    return signal(SIGXFSZ, SIG_IGN) != SIG_ERR && lower_limit(RLIMIT_CORE, 0) &&
           lower_limit(RLIMIT_FSIZE, max_output) && lower_limit(RLIMIT_AS, max_memory);
}

/*
 * The user stays the same where it cannot be changed, or where the daemon could then not end a
 * runaway worker. Capabilities go in either case.
 */
static bool drop_privileges(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) != 0)
        return false;
    const bool may_change = geteuid() == 0 && sets[0].effective & CAP_TO_MASK(CAP_KILL) &&
                            setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0;
    if (may_change && setresuid(NOBODY, NOBODY, NOBODY) != 0 && errno != EPERM && errno != EINVAL)
        return false;
    memset(sets, 0, sizeof sets);
    return syscall(SYS_capset, &header, sets) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0;
}

static bool add_rules(scmp_filter_ctx filter)
{
    static const int allowed[] = {SCMP_SYS(futex),
                                  SCMP_SYS(futex_time64),
                                  SCMP_SYS(mmap),
                                  SCMP_SYS(mmap2),
                                  SCMP_SYS(munmap),
                                  SCMP_SYS(mremap),
                                  SCMP_SYS(mprotect),
                                  SCMP_SYS(madvise),
                                  SCMP_SYS(brk),
                                  SCMP_SYS(read),
                                  SCMP_SYS(pread64),
                                  SCMP_SYS(write),
                                  SCMP_SYS(writev),
                                  SCMP_SYS(pwrite64),
                                  SCMP_SYS(pwritev),
                                  SCMP_SYS(fstat),
                                  SCMP_SYS(fstat64),
                                  SCMP_SYS(close),
                                  SCMP_SYS(recvmsg),
                                  SCMP_SYS(clock_gettime),
                                  SCMP_SYS(clock_gettime64),
                                  SCMP_SYS(clock_nanosleep),
                                  SCMP_SYS(sched_yield),
                                  SCMP_SYS(sched_getaffinity),
                                  SCMP_SYS(sysinfo),
                                  SCMP_SYS(getrandom),
                                  SCMP_SYS(getpid),
                                  SCMP_SYS(gettid),
                                  SCMP_SYS(rseq),
                                  SCMP_SYS(set_robust_list),
                                  SCMP_SYS(rt_sigaction),
                                  SCMP_SYS(rt_sigprocmask),
                                  SCMP_SYS(rt_sigreturn),
                                  SCMP_SYS(sigaltstack),
                                  SCMP_SYS(restart_syscall),
                                  SCMP_SYS(exit),
                                  SCMP_SYS(exit_group)};
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        if (seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0) != 0)
            return false;
    const struct {
        int call;
        struct scmp_arg_cmp condition;
    } conditional[] = {
        {SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)},
        {SCMP_SYS(sendmsg), SCMP_A0(SCMP_CMP_EQ, STDIN_FILENO, 0)},
        /* glibc's fstat and abort. */
        {SCMP_SYS(newfstatat), SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0)},
        {SCMP_SYS(statx), SCMP_A2(SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, AT_EMPTY_PATH)},
        {SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid(), 0)},
    };
    for (size_t i = 0; i < COUNT_OF(conditional); i++)
        if (seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, conditional[i].call, 1,
                                   &conditional[i].condition) != 0)
            return false;
    return true;
}

/* Other calls fail instead of killing, because glibc tries clone3 and opens files lazily. */
static bool filter_system_calls(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    const bool is_loaded = filter && add_rules(filter) && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return is_loaded;
}

bool sandbox_enter(uint64_t max_memory, uint64_t max_output, struct error *error)
{
    const pid_t parent = getppid();
    volunteer_for_oom_killer();
    /* A change of user clears the parent-death signal, so that is set afterwards. */
    return (drop_privileges() && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
            set_limits(max_memory, max_output) && filter_system_calls()) ||
           fail(error, ERROR_SYSTEM, "the worker cannot enter its sandbox: %m");
}
