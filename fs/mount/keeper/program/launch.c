#include "fs/mount/keeper/program/launch.h"

#include "fs/mount/keeper/program/basics.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Returns only if it fails. */
static void follow_recipe(char *program, int recipe)
{
    static char first_words[][16] = {"mount", "--foreground", "--attach", SERVER_SOCKET};
    const size_t size = (size_t)lseek(recipe, 0, SEEK_END);
    char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, recipe, 0);
    if (text == MAP_FAILED || text[size - 1])
        return;
    char **words = calloc(size + COUNT_OF(first_words) + 2, sizeof *words);
    if (!words)
        return;
    char **environment = NULL;
    size_t count = 0;
    words[count++] = program;
    for (size_t i = 0; i < COUNT_OF(first_words); i++)
        words[count++] = first_words[i];
    for (char *word = text; word < text + size; word += strlen(word) + 1) {
        const bool ends_flags = !word[0] && !environment;
        words[count++] = ends_flags ? NULL : word;
        if (ends_flags)
            environment = words + count;
    }
    execve(program, words, environment ?: words + count);
    free(words);
}

/* It has a process group of its own, so that Ctrl-C reaches only the keeper. */
static _Noreturn void become_server(char *program, int recipe, int socket, int output)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGTTOU, SIG_IGN);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    recipe = fcntl(recipe, F_DUPFD_CLOEXEC, SERVER_SOCKET_NUMBER + 1);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    dup2(socket, SERVER_SOCKET_NUMBER);
    fcntl(SERVER_SOCKET_NUMBER, F_SETFD, 0);
    follow_recipe(program, recipe);
    dprintf(STDERR_FILENO, LOG_PREFIX "cannot run %s: %m\n", program);
    _exit(EXIT_FAILURE);
}

int launch_begin(struct launch *launch, char *program, int recipe)
{
    int ends[2] = {-1, -1};
    pid_t child = -1;
    launch->output = memfd_create("output", MFD_CLOEXEC);
    if (launch->output >= 0 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0)
        child = fork();
    if (child == 0)
        become_server(program, recipe, ends[1], launch->output);
    let_go(&ends[1]);
    if (child > 0) {
        launch->process = child;
        return ends[0];
    }
    let_go(&ends[0]);
    let_go(&launch->output);
    return -1;
}

void launch_finish(struct launch *launch, char last_line[TROUBLE_SIZE])
{
    static char text[1 << 16];
    const ssize_t size = pread(launch->output, text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, LOG_PREFIX, strlen(LOG_PREFIX)) == 0)
            line += strlen(LOG_PREFIX);
        if (!line[0])
            continue;
        say("%s", line);
        /* A mistake in the flags is followed by a hint at --help. */
        if (strncmp(line, "Try `", strlen("Try `")) != 0)
            snprintf(last_line, TROUBLE_SIZE, "%.*s", TROUBLE_SIZE - 1, line);
    }
    let_go(&launch->output);
    launch->process = 0;
}
