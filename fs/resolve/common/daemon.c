#include "fs/resolve/common/daemon.h"

#include "convert/base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ARENAS = 2, MAPPED_ALLOCATION = 1 << 20 };

void daemon_fill_standard_descriptors(void)
{
    int spare = -1;
    while ((spare = open("/dev/null", O_RDWR)) >= 0 && spare <= STDERR_FILENO) {
    }
    close_descriptor(&spare);
}

static void prepare_process(void)
{
    struct rlimit files;
    sigset_t endings;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* So that memory goes back to the system after a burst of threads. */
    mallopt(M_ARENA_MAX, ARENAS);
    mallopt(M_MMAP_THRESHOLD, MAPPED_ALLOCATION);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
}

static _Noreturn void wait_for_child(pid_t child, int ready)
{
    char byte = 0;
    int status = 0;
    if (TEMP_FAILURE_RETRY(read(ready, &byte, 1)) == 1)
        _exit(EXIT_SUCCESS);
    waitpid(child, &status, 0);
    _exit(WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

bool daemon_start(bool is_foreground, int *ready, struct error *error)
{
    int ends[2] = {-1, -1};
    /* A container ends with its first process. */
    is_foreground |= getpid() == 1;
    prepare_process();
    const pid_t child = is_foreground ? 0 : pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return fail_errno(error, "cannot start the daemon");
    close_descriptor(&ends[child ? 1 : 0]);
    if (child)
        wait_for_child(child, ends[0]);
    *ready = ends[1];
    if (!is_foreground)
        setsid();
    return true;
}

static volatile sig_atomic_t final_status;

static void end_now(int number)
{
    (void)number;
    _exit(final_status);
}

void daemon_end_within(uint32_t seconds, int status)
{
    final_status = status;
    signal(SIGALRM, end_now);
    alarm(seconds);
}
