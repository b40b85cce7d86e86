#include "fs/resolve/common/helpers.h"

#include "convert/base/text.h"

#include <fcntl.h>
#include <unistd.h>

int open_helper(const char *name, struct error *error)
{
    /* Beside the program in a build folder, else where it is installed. */
    static const char *const folders[] = {".", GSYMFS_HELPER_FOLDER};
    char self[PATH_MAX] = "";
    char path[PATH_MAX];
    int helper = -1;
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        error_set_errno(error, "gsymfs needs /proc to be mounted: /proc/self/exe");
        return -1;
    }
    for (size_t i = 0; i < COUNT_OF(folders) && helper < 0; i++)
        if (format_array(path, "%.*s/%s/%s", TEXT_ARGUMENTS(path_directory(self)), folders[i],
                         name))
            helper = open(path, O_PATH | O_CLOEXEC);
    if (helper < 0)
        error_set_errno(error, "gsymfs is not wholly installed: %s", path);
    return helper;
}
