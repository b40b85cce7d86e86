#include "fs/mount/names/copiers.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <fcntl.h>
#include <unistd.h>

/* GNU's tar asks again after it opens, but libarchive's and BusyBox's go by that name too. */
static const char *const copiers[] = {"bsdcpio", "bsdtar", "cpio", "git", "pax", "tar"};

bool is_copier(const struct caller *caller)
{
    char path[32];
    char name[32] = "";
    format_array(path, "/proc/%d/comm", caller->thread);
    CLEANUP(close_descriptor) int file = caller->thread ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0 || read(file, name, sizeof name - 1) < 0)
        return false;
    name[strcspn(name, "\n")] = 0;
    for (size_t i = 0; i < COUNT_OF(copiers); i++)
        if (strcmp(name, copiers[i]) == 0)
            return true;
    return false;
}
