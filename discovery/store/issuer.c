#include "discovery/store/issuer.h"

#include "discovery/net/libcurl.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROGRAM_SECONDS = 30, ENDPOINT_SECONDS = 5, POLL_MILLISECONDS = 10 };
enum { MAX_REPLY_SIZE = 64 * 1024, HTTP_OK = 200 };

/* What the program says on standard error may hold a secret, so it stays out of the log. */
static int spawn_shell(const char *command, int output, pid_t *child)
{
    char shell[] = "/bin/sh", flag[] = "-c";
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    sigset_t unblocked;
    sigemptyset(&unblocked);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &unblocked);
    char *const words[] = {shell, flag, (char *)command, NULL};
    const int number = posix_spawn(child, shell, &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return number;
}

/* A daemon that reaps strays may take the status first. The output alone then decides. */
static bool collect_output(pid_t child, int input, struct buffer *out, int *status)
{
    const double deadline = clock_seconds() + PROGRAM_SECONDS;
    while (clock_seconds() < deadline && out->size <= MAX_REPLY_SIZE) {
        const bool has_ended = waitpid(child, status, WNOHANG) != 0;
        char data[BUFSIZ];
        for (ssize_t count;
             out->size <= MAX_REPLY_SIZE && (count = read(input, data, sizeof data)) > 0;)
            buffer_append(out, data, (size_t)count);
        if (has_ended)
            return true;
        poll(NULL, 0, POLL_MILLISECONDS);
    }
    kill(-child, SIGKILL);
    waitpid(child, NULL, 0);
    return false;
}

bool issuer_run(const char *command, struct buffer *out, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot make a pipe");
    CLEANUP(close_descriptor) int input = ends[0];
    CLEANUP(close_descriptor) int output = ends[1];
    fcntl(input, F_SETFL, O_NONBLOCK);
    pid_t child = 0;
    int status = 0;
    errno = spawn_shell(command, output, &child);
    if (errno)
        return fail_errno(error, "cannot run it");
    if (!collect_output(child, input, out, &status))
        return fail(error, ERROR_LIMIT, "it took over %d s or printed over %d bytes",
                    PROGRAM_SECONDS, MAX_REPLY_SIZE);
    if (WIFSIGNALED(status))
        return fail(error, ERROR_CRASHED, "it was ended by signal %d", WTERMSIG(status));
    return status == 0 || fail(error, ERROR_CRASHED, "it exited with %d; run it by hand to see why",
                               WEXITSTATUS(status));
}

static size_t on_reply(char *data, size_t one, size_t size, void *context)
{
    struct buffer *out = context;
    buffer_append(out, data, one * size);
    return out->size <= MAX_REPLY_SIZE ? one * size : 0;
}

/* This is no download: the reply is a secret, which must not reach a file. */
bool issuer_ask(const struct issuer_request *request, struct buffer *out, struct error *error)
{
    static const char *const names[] = {CURL_FUNCTIONS(LIBRARY_NAME)};
    struct curl_functions curl = {0};
    if (!load_library("libcurl.so.4", names, COUNT_OF(names), &curl, error))
        return false;
    CURL *easy = curl.curl_easy_init();
    if (!easy)
        return fail_memory(error);
    struct curl_slist *headers =
        request->header ? curl.curl_slist_append(NULL, request->header) : NULL;
    curl.curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl.curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl.curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl.curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)ENDPOINT_SECONDS);
    curl.curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl.curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl.curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_reply);
    curl.curl_easy_setopt(easy, CURLOPT_WRITEDATA, out);
    if (request->form)
        curl.curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->form);
    if (request->is_direct)
        curl.curl_easy_setopt(easy, CURLOPT_PROXY, "");
    const CURLcode code = curl.curl_easy_perform(easy);
    long status = 0;
    curl.curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    curl.curl_easy_cleanup(easy);
    curl.curl_slist_free_all(headers);
    if (code != CURLE_OK)
        return fail(error, ERROR_UNREACHABLE, "%s", curl.curl_easy_strerror(code));
    return status == HTTP_OK || fail(error, ERROR_UNREACHABLE, "HTTP %ld", status);
}
