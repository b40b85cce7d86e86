#include "fs/tools/run/launch.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/tools/files/temporary_folder.h"
#include "fs/tools/printing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* It must not hold the tool's pipes open. Standard error stays, for its complaints. */
static void close_all_but(int one, int other)
{
    const int null = open(_PATH_DEVNULL, O_RDWR);
    const int last = MAX(MAX(one, other), STDERR_FILENO);
    for (int descriptor = 0; descriptor <= last; descriptor++) {
        if (descriptor == one || descriptor == other || descriptor == null)
            continue;
        if (descriptor < STDERR_FILENO)
            dup2(null, descriptor);
        else if (descriptor > STDERR_FILENO)
            close(descriptor);
    }
    closefrom(last + 1);
}

/* A service manager signals every process of a unit, and the folder must still go. */
static _Noreturn void attend(const struct launch *launch, struct private_server *server, int tool)
{
    struct error error;
    signal(SIGTERM, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    close_all_but(tool, server ? server->listener : -1);
    if (server && !launch->http->start(server, &error)) {
        print_complaint(error.message);
        close(server->listener);
    }
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = tool, .events = POLLIN}, 1, -1));
    remove_temporary_folder(launch->folder);
    _exit(EXIT_SUCCESS);
}

bool launch_attend(struct launch *launch, struct private_server *server, struct error *error)
{
    CLEANUP(close_descriptor) int tool = pidfd_open(getpid(), 0);
    if (tool < 0)
        return fail_errno(error, "cannot watch a process with pidfd_open");
    if (!make_temporary_folder(launch->folder, error))
        return false;
    const pid_t child = fork();
    if (child == 0) {
        setsid();
        const pid_t attendant = fork();
        if (attendant == 0)
            attend(launch, server, tool);
        _exit(attendant < 0 ? errno : 0);
    }
    int status = 0;
    if (child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0)
        return true;
    errno = WEXITSTATUS(status) ?: errno;
    error_set_errno(error, "cannot start a process");
    remove_temporary_folder(launch->folder);
    return false;
}

bool write_private_file(const char *path, const struct buffer *bytes, struct error *error)
{
    if (bytes->failed)
        return fail_memory(error);
    CLEANUP(close_descriptor)
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file >= 0 && write_all(file, bytes->data, bytes->size))
        return true;
    error_set_errno(error, "cannot write %s", path);
    if (file >= 0)
        unlink(path);
    return false;
}

bool launch_write_script(struct launch *launch, struct buffer *text, struct error *error)
{
    format_array(launch->script, "%s/settings", launch->folder);
    return write_private_file(launch->script, text, error);
}

static bool begins_programs_words(const char *word)
{
    return strcmp(word, "--") == 0 || strcmp(word, "--args") == 0 || strcmp(word, "-args") == 0;
}

bool launch_has_word(const struct launch *launch, const char *word)
{
    for (char *const *given = launch->words + 1; *given && !begins_programs_words(*given); given++)
        if (strcmp(*given, word) == 0)
            return true;
    return false;
}

bool replace_word(char **word, const char *value, struct error *error)
{
    char *copy = strdup(value);
    if (!copy)
        return fail_memory(error);
    free(*word);
    *word = copy;
    return true;
}

/* Each link leads straight to the end, because perf reads what kind of file it is from that. */
bool mirror_folder(const char *source, const char *path, struct error *error)
{
    if (mkdir(path, S_IRWXU) != 0)
        return fail_errno(error, "cannot make %s", path);
    DIR *folder = opendir(source);
    bool is_done = true;
    for (const struct dirent *entry; is_done && folder && (entry = readdir(folder));) {
        char original[PATH_MAX];
        char target[PATH_MAX];
        char link[PATH_MAX];
        if (format_array(original, "%s/%s", source, entry->d_name) && realpath(original, target) &&
            format_array(link, "%s/%s", path, entry->d_name))
            is_done = symlink(target, link) == 0 || errno == EEXIST ||
                      fail_errno(error, "cannot make %s", link);
    }
    if (folder)
        closedir(folder);
    return is_done;
}
