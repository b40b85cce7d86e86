#include "fs/symbolize/demangler/client.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/resolve/common/helpers.h"
#include "fs/resolve/common/log.h"
#include "fs/symbolize/demangler/protocol.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SECONDS_BETWEEN_FAILED_STARTS 1.0

/* It is global because gsymfs_demangle takes no handle, and a start costs as much as many names. */
static struct {
    pthread_mutex_t lock;
    int socket;
    pid_t process;
    double next_start; /* after one has failed */
    int cancel_state;  /* that the thread with the lock had */
    bool told_of_start, told_of_llvm, told_of_swift;
} demangler = {.lock = PTHREAD_MUTEX_INITIALIZER, .socket = -1};

/* Of the environment it gets only what helps to find libraries. */
static bool spawn(int program, int socket, struct error *error)
{
    static char name[] = DEMANGLER_NAME;
    char path[32];
    const char *libraries = secure_getenv("LD_LIBRARY_PATH");
    CLEANUP(free_string) char *setting = NULL;
    if (libraries && asprintf(&setting, "LD_LIBRARY_PATH=%s", libraries) < 0)
        setting = NULL;
    format_array(path, "/proc/self/fd/%d", program);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    const int number = posix_spawn(&demangler.process, path, &actions, NULL, (char *[]){name, NULL},
                                   (char *[]){setting, NULL});
    posix_spawn_file_actions_destroy(&actions);
    errno = number;
    return number == 0 || fail_errno(error, "cannot start " DEMANGLER_NAME);
}

static bool start(struct error *error)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return fail_errno(error, "cannot start " DEMANGLER_NAME);
    CLEANUP(close_descriptor) int theirs = pair[1];
    CLEANUP(close_descriptor) int program = open_helper(DEMANGLER_NAME, error);
    if (program < 0 || !spawn(program, theirs, error)) {
        close(pair[0]);
        return false;
    }
    demangler.socket = pair[0];
    return true;
}

/* Returns the signal that has ended it, or 0. */
static int stop(void)
{
    int status = 0;
    if (demangler.socket < 0)
        return 0;
    shutdown(demangler.socket, SHUT_RDWR);
    close_descriptor(&demangler.socket);
    TEMP_FAILURE_RETRY(waitpid(demangler.process, &status, 0));
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void lock(void)
{
    pthread_mutex_lock(&demangler.lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&demangler.lock);
}

static void leave_to_parent(void)
{
    close_descriptor(&demangler.socket);
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(lock, unlock, leave_to_parent);
}

/* In a container nobody may be there to collect an orphan. */
__attribute__((destructor)) static void stop_at_exit(void)
{
    if (pthread_mutex_trylock(&demangler.lock) != 0)
        return;
    stop();
    unlock();
}

static void tell_once(bool *was_told, const char *names, const char *cause)
{
    if (!*was_told)
        log_line("%s stay mangled: %s", names, cause);
    *was_told = true;
}

static bool send_question(struct text names, int flags)
{
    struct error error;
    if (demangler.socket >= 0 && demangler_send(demangler.socket, flags, names))
        return true;
    stop();
    if (clock_seconds() < demangler.next_start)
        return false;
    if (start(&error))
        return demangler_send(demangler.socket, flags, names);
    demangler.next_start = clock_seconds() + SECONDS_BETWEEN_FAILED_STARTS;
    tell_once(&demangler.told_of_start, "some names", error.message);
    return false;
}

bool demangler_begin(struct text names, int flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &demangler.cancel_state);
    if (send_question(names, flags))
        return true;
    demangler_end();
    return false;
}

enum demangler_fate demangler_next(struct buffer *text)
{
    int32_t outcome = NOT_DEMANGLED;
    if (!demangler_receive(demangler.socket, &outcome, text)) {
        const int signal = stop();
        const bool is_own_doing =
            signal == 0 || signal == SIGPROF || signal == SIGSEGV || signal == SIGABRT;
        return is_own_doing ? DEMANGLER_OVERWHELMED : DEMANGLER_KILLED;
    }
    if (outcome == LACKS_LLVM)
        tell_once(&demangler.told_of_llvm, "some C++ names",
                  "install LLVM's library, 19 to 22 (the package libllvm22 or libllvm19)");
    if (outcome == LACKS_SWIFT)
        tell_once(&demangler.told_of_swift, "Swift names",
                  "install libswiftCore.so (the package libswiftlang, from Debian 13 on)");
    return DEMANGLER_ANSWERED;
}

void demangler_end(void)
{
    const int cancel_state = demangler.cancel_state;
    unlock();
    pthread_setcancelstate(cancel_state, NULL);
}
