#include "cache/files.h"

#include "convert/base/system.h"
#include "convert/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { RESERVE_BYTES = 512 * 1024, RESERVE_STEP = 64 * 1024 };

static const char *const suffixes[FILE_ROLE_COUNT] = {"", "-wal", "-shm", ".lock"};

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const struct files *files, enum file_role role)
{
    struct path path;
    format_array(path.text, "%s%s", files->path, suffixes[role]);
    return path;
}

static struct path folder_of(const struct files *files)
{
    struct path folder;
    format_array(folder.text, "%.*s/", TEXT_ARGUMENTS(path_directory(files->path)));
    return folder;
}

static struct file_key key_at_path(const struct files *files, enum file_role role)
{
    struct stat status;
    if (stat(path_of(files, role).text, &status) != 0)
        return (struct file_key){0};
    return (struct file_key){status.st_dev, status.st_ino};
}

static bool is_same_file(struct file_key one, struct file_key other)
{
    return one.inode && one.inode == other.inode && one.device == other.device;
}

static void remember(struct files *files, enum file_role role)
{
    const struct file_key key = key_at_path(files, role);
    pthread_mutex_lock(&files->keys_lock);
    files->keys[role] = key;
    pthread_mutex_unlock(&files->keys_lock);
}

void files_remember(struct files *files)
{
    for (enum file_role role = FILE_DATABASE; role <= FILE_LOG_INDEX; role++)
        remember(files, role);
}

bool files_include(struct files *files, struct file_key key)
{
    bool is_included = false;
    pthread_mutex_lock(&files->keys_lock);
    for (size_t i = 0; i < FILE_ROLE_COUNT; i++)
        is_included |= is_same_file(files->keys[i], key);
    pthread_mutex_unlock(&files->keys_lock);
    return is_included;
}

bool files_in_place(const struct files *files, enum file_role role)
{
    return is_same_file(files->keys[role], key_at_path(files, role));
}

/* The reserve is space allocated past the end of the lock file, whose text is the owner's name. */
void files_release_reserve(struct files *files)
{
    files->has_reserve = false;
    if (ftruncate(files->lock_file, 0) == 0 && lseek(files->lock_file, 0, SEEK_SET) == 0)
        write_all(files->lock_file, files->owner, strlen(files->owner));
}

/* In steps, so that a nearly full disk gives what it has. */
void files_take_reserve(struct files *files)
{
    if (files->has_reserve)
        return;
    for (off_t offset = 0; offset < RESERVE_BYTES; offset += RESERVE_STEP)
        if (fallocate(files->lock_file, FALLOC_FL_KEEP_SIZE, offset, RESERVE_STEP) != 0)
            return;
    files->has_reserve = true;
}

static bool is_at_path(const struct files *files, enum file_role role, int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 &&
           is_same_file((struct file_key){status.st_dev, status.st_ino}, key_at_path(files, role));
}

void files_pass_on(struct files *files, const struct inheritance *inheritance)
{
    files->inheritance = inheritance;
    inheritance_keep(inheritance, KEPT_LOCK_FILE, files->lock_file);
    inheritance_keep(inheritance, KEPT_DATABASE_FILE, files->locked_database);
}

void files_inherit(struct files *files, struct inheritance *inheritance)
{
    files->lock_file = inheritance_take(inheritance, KEPT_LOCK_FILE);
    files->locked_database = inheritance_take(inheritance, KEPT_DATABASE_FILE);
    if (!is_at_path(files, FILE_LOCK, files->lock_file))
        return;
    remember(files, FILE_LOCK);
    files_release_reserve(files);
}

void files_close(struct files *files)
{
    close_descriptor(&files->locked_database);
    close_descriptor(&files->lock_file);
}

bool files_take_ownership(struct files *files, struct error *error)
{
    if (files_in_place(files, FILE_LOCK))
        return true;
    const struct path path = path_of(files, FILE_LOCK);
    make_directories(folder_of(files).text, S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH);
    int file = open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    /* On a read-only disk, the name in the file is an earlier owner's. */
    const bool is_stale = file < 0 && errno == EROFS;
    if (file < 0)
        file = open(path.text, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    /* Where no lock file can be made, nothing can be written either, so there is nothing to own. */
    if (file < 0)
        return true;
    if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        CLEANUP(buffer_deinit) struct buffer owner = {0};
        close_descriptor(&file);
        if (!is_stale)
            read_file(AT_FDCWD, path.text, PATH_MAX, &owner);
        return fail(error, ERROR_BUSY, "the cache is in use by %s",
                    owner.size ? buffer_string(&owner) : "another process");
    }
    close_descriptor(&files->lock_file);
    files->lock_file = file;
    inheritance_keep(files->inheritance, KEPT_LOCK_FILE, file);
    remember(files, FILE_LOCK);
    files_release_reserve(files);
    return true;
}

static bool lock_database(struct files *files, struct error *error)
{
    /* SQLite would let others read the file. It gives the log the same mode. */
    int file = open(files->path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return fail(error, ERROR_SYSTEM, "%m");
    /* SQLite's own locks are on bytes from 1 GiB on. */
    const struct flock first_byte = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    if (fcntl(file, F_OFD_SETLK, &first_byte) != 0 && errno == EAGAIN) {
        close_descriptor(&file);
        return fail(error, ERROR_BUSY,
                    "the cache is in use by a process whose lock file was deleted");
    }
    close_descriptor(&files->locked_database);
    files->locked_database = file;
    inheritance_keep(files->inheritance, KEPT_DATABASE_FILE, file);
    return true;
}

int files_open_database(struct files *files, struct error *error)
{
    if (!is_at_path(files, FILE_DATABASE, files->locked_database) && !lock_database(files, error))
        return -1;
    /* A log beside an empty file is a deleted database's, which its owner may still have open. */
    if (lseek(files->locked_database, 0, SEEK_END) == 0) {
        unlink(path_of(files, FILE_LOG).text);
        unlink(path_of(files, FILE_LOG_INDEX).text);
    }
    const int file = fcntl(files->locked_database, F_DUPFD_CLOEXEC, 0);
    if (file < 0)
        error_set(error, ERROR_SYSTEM, "%m");
    return file;
}

void files_delete_log(const struct files *files)
{
    for (enum file_role role = FILE_LOG; role <= FILE_LOG_INDEX; role++)
        if (files_in_place(files, role))
            unlink(path_of(files, role).text);
}

bool files_set_aside(const struct files *files, int64_t time, char name[PATH_MAX],
                     struct error *error)
{
    format_into(name, PATH_MAX, "%s.damaged-%jd", files->path, (intmax_t)time);
    if (rename(files->path, name) != 0)
        return fail(error, ERROR_SYSTEM, "it is damaged, and cannot be set aside: %m");
    for (enum file_role role = FILE_LOG; role <= FILE_LOG_INDEX; role++) {
        char to[PATH_MAX];
        format_array(to, "%s%s", name, suffixes[role]);
        rename(path_of(files, role).text, to);
    }
    return true;
}

uint64_t files_free_space(const struct files *files)
{
    struct statvfs disk;
    /* Some filesystems state no size. */
    if (statvfs(folder_of(files).text, &disk) != 0 || disk.f_blocks == 0)
        return UINT64_MAX;
    const uint64_t blocks = geteuid() == 0 ? disk.f_bfree : disk.f_bavail;
    return blocks * disk.f_frsize;
}
