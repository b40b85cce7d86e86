#include "discovery/files/mounts.h"

#include "convert/base/text.h"

#include <mntent.h>
#include <stdio.h>
#include <sys/sysmacros.h>

bool is_gsymfs_device(dev_t device)
{
    FILE *table = fopen("/proc/self/mountinfo", "re");
    if (!table)
        return false;
    char wanted[32];
    format_array(wanted, " %u:%u ", major(device), minor(device));
    CLEANUP(free_string) char *line = NULL;
    bool found = false;
    /* Spaces in paths are escaped, so neither pattern can match inside one. */
    for (size_t capacity = 0; !found && getline(&line, &capacity, table) > 0;)
        found = strstr(line, wanted) && strstr(line, " - " GSYMFS_MOUNT_TYPE " ");
    fclose(table);
    return found;
}

bool is_gsymfs_mountpoint(const char *path)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return false;
    char line[4 * PATH_MAX];
    struct mntent entry;
    bool found = false;
    while (getmntent_r(table, &entry, line, sizeof line))
        if (strcmp(entry.mnt_dir, path) == 0)
            found = strcmp(entry.mnt_type, GSYMFS_MOUNT_TYPE) == 0;
    endmntent(table);
    return found;
}
