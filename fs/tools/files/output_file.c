#include "fs/tools/files/output_file.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_and_close(int descriptor, const struct gsym_output *output)
{
    if (descriptor >= 0 && gsym_output_write(output, descriptor))
        return close(descriptor) == 0;
    close_descriptor(&descriptor);
    return false;
}

static bool replace_file(const char *path, const struct gsym_output *output, struct error *error)
{
    char temporary[PATH_MAX];
    format_array(temporary, "%.*s/.gsymfs-%d-%x.tmp", TEXT_ARGUMENTS(path_directory(path)),
                 gettid(), arc4random());
    const int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (write_and_close(descriptor, output) && rename(temporary, path) == 0)
        return true;
    error_set_errno(error, "%s: cannot write", path);
    if (descriptor >= 0)
        unlink(temporary);
    return false;
}

bool write_output_file(const char *path, const struct gsym_output *output, struct error *error)
{
    struct stat status;
    char target[PATH_MAX];
    if (strcmp(path, "-") == 0)
        return gsym_output_write(output, STDOUT_FILENO) ||
               fail_errno(error, "cannot write to standard output");
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return write_and_close(open(path, O_WRONLY | O_CLOEXEC), output) ||
               fail_errno(error, "%s: cannot write", path);
    return replace_file(realpath(path, target) ?: path, output, error);
}
