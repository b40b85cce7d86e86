#include "fs/tools/run/programs.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum program_kind { PROGRAM_NONE, PROGRAM_GSYMFS, PROGRAM_REAL };

bool next_folder(const char **list, struct text *folder)
{
    if (!*list)
        return false;
    *folder = (struct text){*list, strcspn(*list, ":")};
    *list = (*list)[folder->size] ? *list + folder->size + 1 : NULL;
    return true;
}

/* Another installation's links count as ours, or the two would start each other for ever. */
static enum program_kind kind_of_program(struct text folder, const char *name)
{
    char path[PATH_MAX];
    char target[PATH_MAX];
    struct stat status;
    if (!format_array(path, "%.*s%s%s", TEXT_ARGUMENTS(folder), folder.size ? "/" : "", name) ||
        access(path, X_OK) != 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return PROGRAM_NONE;
    struct stat self;
    const bool is_self = stat("/proc/self/exe", &self) == 0 && self.st_dev == status.st_dev &&
                         self.st_ino == status.st_ino;
    return is_self || (realpath(path, target) && strcmp(path_basename(target), "gsymfs") == 0)
               ? PROGRAM_GSYMFS
               : PROGRAM_REAL;
}

bool has_real_program(const char *name)
{
    const char *list = getenv("PATH") ?: _PATH_DEFPATH;
    for (struct text folder; next_folder(&list, &folder);)
        if (kind_of_program(folder, name) == PROGRAM_REAL)
            return true;
    return false;
}

bool uncover_real_program(const char *name)
{
    CLEANUP(buffer_deinit) struct buffer kept = {0};
    const char *list = getenv("PATH") ?: _PATH_DEFPATH;
    for (struct text folder; next_folder(&list, &folder);)
        if (kind_of_program(folder, name) != PROGRAM_GSYMFS)
            buffer_printf(&kept, ":%.*s", TEXT_ARGUMENTS(folder));
    const char *value = kept.size ? buffer_string(&kept) + 1 : _PATH_DEFPATH;
    return !kept.failed && setenv("PATH", value, true) == 0;
}

/* A file and not a pipe, which something that the command leaves running could hold open. */
bool ask_program(const char *const *words, struct buffer *out)
{
    CLEANUP(close_descriptor) int output = open_temporary_file();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, _PATH_DEVNULL, O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, _PATH_DEVNULL, O_WRONLY, 0);
    pid_t child = 0;
    int status = 0;
    const bool has_ended =
        output >= 0 &&
        posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ) == 0 &&
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child;
    posix_spawn_file_actions_destroy(&actions);
    char data[BUFSIZ];
    off_t offset = 0;
    for (ssize_t size; has_ended && (size = pread(output, data, sizeof data, offset)) > 0;
         offset += size)
        buffer_append(out, data, (size_t)size);
    return has_ended && status == 0 && !out->failed;
}
