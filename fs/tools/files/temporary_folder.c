#include "fs/tools/files/temporary_folder.h"

#include "convert/base/text.h"

#include <ftw.h>
#include <stdio.h>

enum { OPEN_FOLDERS = 8 };

bool make_temporary_folder(char path[static PATH_MAX], struct error *error)
{
    const char *folder = getenv("TMPDIR");
    char pattern[PATH_MAX];
    format_array(pattern, "%s/gsymfs-XXXXXX", folder && folder[0] ? folder : "/var/tmp");
    return (mkdtemp(pattern) && realpath(pattern, path)) ||
           fail_errno(error, "cannot make %s; set TMPDIR", pattern);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

void remove_temporary_folder(const char *path)
{
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}
