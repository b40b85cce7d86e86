#include "discovery/files/mounts.h"

#include "convert/base/text.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

bool find_gsymfs_owner(dev_t device, uid_t *owner)
{
    static const char option[] = ",user_id=";
    FILE *table = fopen(MOUNT_TABLE, "re");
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
    const char *user = found ? strstr(strrchr(line, ' '), option) : NULL;
    *owner = user ? (uid_t)strtoul(user + strlen(option), NULL, 10) : 0;
    return found;
}

bool is_gsymfs_device(dev_t device)
{
    return find_gsymfs_owner(device, &(uid_t){0});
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

static bool get_mount_id(int folder, const char *path, uint64_t *id)
{
    struct statx status;
    if (statx(folder, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) != 0)
        return false;
    *id = status.stx_mnt_id;
    return status.stx_mask & STATX_MNT_ID;
}

bool is_among_own_mounts(int folder)
{
    uint64_t id;
    uint64_t root_id;
    if (!get_mount_id(folder, "", &id) || !get_mount_id(AT_FDCWD, "/", &root_id))
        return false;
    if (id == root_id)
        return true;
    FILE *table = fopen(MOUNT_TABLE, "re");
    if (!table)
        return false;
    CLEANUP(free_string) char *line = NULL;
    bool found = false;
    for (size_t capacity = 0; !found && getline(&line, &capacity, table) > 0;)
        found = strtoull(line, NULL, 10) == id;
    fclose(table);
    return found;
}

/* An overlay forbids changes to its layers. */
bool is_on_local_filesystem(int descriptor)
{
    static const uint32_t kinds[] = {EXT4_SUPER_MAGIC,      XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC,      TMPFS_MAGIC,     RAMFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC,  EROFS_SUPER_MAGIC_V1};
    struct statfs filesystem;
    if (fstatfs(descriptor, &filesystem) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((uint32_t)filesystem.f_type == kinds[i])
            return true;
    return false;
}
