#include "discovery/files/proc.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

enum { DECIMAL = 10 };

int open_status(pid_t thread, struct buffer *status)
{
    char path[32];
    format_array(path, "/proc/%d", thread);
    int folder = thread > 0 ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder >= 0 && !read_file(folder, "status", MIB, status))
        close_descriptor(&folder);
    return folder;
}

/* A process chooses its own name, but the kernel escapes newlines in it. */
const char *status_field(const struct buffer *status, const char *name)
{
    char label[16];
    format_array(label, "\n%s:", name);
    const char *at = strstr((const char *)status->data, label);
    return at ? at + strlen(label) : "";
}

bool status_next_number(const char **at, int base, uint64_t *value)
{
    char *end = NULL;
    *at += strspn(*at, " \t");
    if (**at == '\n' || **at == 0)
        return false;
    *value = strtoull(*at, &end, base);
    const bool has_moved = end > *at;
    *at = end;
    return has_moved;
}

uint64_t status_number(const struct buffer *status, const char *name, int base)
{
    uint64_t value = 0;
    for (const char *at = status_field(status, name); status_next_number(&at, base, &value);) {
    }
    return value;
}

/* The 22nd field. The second is the process's name, which may hold anything. */
uint64_t birth_of(pid_t process)
{
    enum { FIELDS_AFTER_NAME = 20 };
    CLEANUP(buffer_deinit) struct buffer text = {0};
    char path[32];
    format_array(path, "/proc/%d/stat", process);
    const char *at =
        read_file(AT_FDCWD, path, MIB, &text) ? strrchr((const char *)text.data, ')') : NULL;
    for (int i = 0; at && i < FIELDS_AFTER_NAME; i++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, DECIMAL) + 1 : 0;
}

static bool has_program(pid_t thread)
{
    char path[32];
    char letter = 0;
    format_array(path, "/proc/%d/exe", thread);
    return readlink(path, &letter, sizeof letter) > 0;
}

pid_t living_thread_of(pid_t process)
{
    char path[32];
    format_array(path, "/proc/%d/task", process);
    DIR *threads = has_program(process) ? NULL : opendir(path);
    if (!threads)
        return process;
    pid_t living = 0;
    for (const struct dirent *entry; !living && (entry = readdir(threads));) {
        const pid_t thread = (pid_t)strtol(entry->d_name, NULL, DECIMAL);
        living = has_program(thread) ? thread : 0;
    }
    closedir(threads);
    return living ?: process;
}

int open_process_folder(struct text path)
{
    char folder[PATH_MAX];
    char *end = NULL;
    format_array(folder, "%.*s", TEXT_ARGUMENTS(path));
    const long number = strtol(path_basename(folder), &end, DECIMAL);
    if (!*end && number > 0 && number <= INT_MAX)
        format_array(folder, "/proc/%d", living_thread_of((pid_t)number));
    return open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
}
