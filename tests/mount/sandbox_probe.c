/* Enters the worker's sandbox, tries what a worker must not do, and prints how each try went. */
#include "fs/resolve/worker/sandbox.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static void print(const char *name, bool worked)
{
    printf("%s=%s\n", name, worked ? "yes" : "no");
    fflush(stdout);
}

static void *idle(void *context)
{
    return context;
}

static bool can_map(size_t size)
{
    return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

int main(int count, char **arguments)
{
    (void)arguments;
    const int output = memfd_create("output", 0);
    struct error error;
    pthread_t thread;
    /* With an argument it stays outside, which shows that each try can work. */
    if (count == 1 && !sandbox_enter(GIB, MIB, &error))
        return 1;
    print("thread",
          pthread_create(&thread, NULL, idle, NULL) == 0 && pthread_join(thread, NULL) == 0);
    /* glibc's qsort asks this before 2.37, and does not check the answer. */
    print("sysinfo", sysinfo(&(struct sysinfo){0}) == 0);
    print("small_memory", can_map(MIB));
    print("small_output", pwrite(output, "x", 1, 0) == 1);
    print("large_memory", can_map(2 * GIB));
    print("large_output", pwrite(output, "x", 1, 2 * MIB) == 1);
    print("open", open("/", O_RDONLY) >= 0);
    print("socket", socket(AF_UNIX, SOCK_STREAM, 0) >= 0);
    print("signal", kill(getpid(), 0) == 0);
    const pid_t child = fork();
    if (child == 0)
        _exit(0);
    print("fork", child > 0);
    execl("/bin/echo", "echo", "exec=yes", NULL);
    print("exec", false);
    return 0;
}
