#include "cache/files.h"

#include "cache/pages.h"
#include "convert/base/system.h"
#include "convert/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

enum { RESERVE_BYTES = 512 * 1024, RESERVE_STEP = 64 * 1024 };

static const char *const suffixes[FILE_ROLE_COUNT] = {"", "-wal", "-shm", ".lock"};

/* These are followed by the file's identity, and by a time. */
#define SET_ASIDE ".rescue-"
#define RESCUED ".damaged-"

/* With this at its end, a name is not yet that of a file that is set aside. */
#define DRAFT ".new"

struct path {
    char text[PATH_MAX];
};

static struct path path_beside(const char *database, enum file_role role)
{
    struct path path;
    format_array(path.text, "%s%s", database, suffixes[role]);
    return path;
}

static struct path path_of(const struct files *files, enum file_role role)
{
    return path_beside(files->path, role);
}

static struct path folder_of(const struct files *files)
{
    struct path folder;
    format_array(folder.text, "%.*s/", TEXT_ARGUMENTS(path_directory(files->path)));
    return folder;
}

struct file_key key_of_path(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return (struct file_key){0};
    return (struct file_key){status.st_dev, status.st_ino};
}

struct file_key key_of_descriptor(int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return (struct file_key){0};
    return (struct file_key){status.st_dev, status.st_ino};
}

bool is_same_file(struct file_key one, struct file_key other)
{
    return one.inode && one.inode == other.inode && one.device == other.device;
}

static void remember(struct files *files, enum file_role role, struct file_key key)
{
    pthread_mutex_lock(&files->keys_lock);
    files->keys[role] = key;
    pthread_mutex_unlock(&files->keys_lock);
}

/* Takes the descriptor, which may be -1, in place of the one in `slot`. */
static void hold(struct files *files, enum file_role role, int *slot, int descriptor)
{
    close_descriptor(slot);
    *slot = descriptor;
    remember(files, role, key_of_descriptor(descriptor));
}

void files_hold_log(struct files *files)
{
    if (files->log < 0)
        hold(files, FILE_LOG, &files->log,
             open(path_of(files, FILE_LOG).text, O_RDONLY | O_CLOEXEC));
    remember(files, FILE_LOG_INDEX, key_of_path(path_of(files, FILE_LOG_INDEX).text));
}

static void let_go_of_log(struct files *files)
{
    inheritance_keep(files->inheritance, KEPT_LOG_FILE, -1);
    hold(files, FILE_LOG, &files->log, -1);
    remember(files, FILE_LOG_INDEX, (struct file_key){0});
}

static void delete_log_at_path(const struct files *files)
{
    unlink(path_of(files, FILE_LOG).text);
    unlink(path_of(files, FILE_LOG_INDEX).text);
}

void files_use(struct files *files)
{
    if (files->database < 0)
        hold(files, FILE_DATABASE, &files->database, open(files->path, O_RDONLY | O_CLOEXEC));
    files_hold_log(files);
    files->is_used = true;
    inheritance_keep(files->inheritance, KEPT_DATABASE_FILE, files->database);
    inheritance_keep(files->inheritance, KEPT_LOG_FILE, files->log);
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
    return is_same_file(files->keys[role], key_of_path(path_of(files, role).text));
}

bool files_lack_log(const struct files *files)
{
    return files->log >= 0 && !files_in_place(files, FILE_LOG);
}

static bool is_empty(const struct files *files)
{
    return lseek(files->database, 0, SEEK_END) == 0;
}

bool files_are_whole(const struct files *files)
{
    for (enum file_role role = FILE_DATABASE; role <= FILE_LOG_INDEX; role++)
        if (!files_in_place(files, role))
            return false;
    return !is_empty(files);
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

void files_inherit(struct files *files, struct inheritance *inheritance)
{
    files->inheritance = inheritance;
    hold(files, FILE_LOCK, &files->lock_file, inheritance_take(inheritance, KEPT_LOCK_FILE));
    hold(files, FILE_DATABASE, &files->database, inheritance_take(inheritance, KEPT_DATABASE_FILE));
    hold(files, FILE_LOG, &files->log, inheritance_take(inheritance, KEPT_LOG_FILE));
    files->is_used = files->database >= 0;
}

void files_close(struct files *files)
{
    close_descriptor(&files->log);
    close_descriptor(&files->database);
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
    hold(files, FILE_LOCK, &files->lock_file, file);
    inheritance_keep(files->inheritance, KEPT_LOCK_FILE, file);
    files_release_reserve(files);
    return true;
}

/* SQLite's own locks are on bytes from 1 GiB on. */
static bool lock_first_byte(int file, int16_t type)
{
    const struct flock first_byte = {.l_type = type, .l_whence = SEEK_SET, .l_len = 1};
    return fcntl(file, F_OFD_SETLK, &first_byte) == 0 || errno != EAGAIN;
}

static bool lock_database(struct files *files, struct error *error)
{
    const bool has_one = files->database >= 0;
    if (has_one && (fcntl(files->database, F_GETFL) & O_ACCMODE) == O_RDWR)
        return true;
    /* SQLite would let others read the file. It gives the log the same mode. */
    int file = has_one ? reopen_descriptor(files->database, O_RDWR)
                       : open(files->path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return fail(error, ERROR_SYSTEM, "%m");
    if (!lock_first_byte(file, F_WRLCK)) {
        close_descriptor(&file);
        return fail(error, ERROR_BUSY,
                    "the cache is in use by a process whose lock file was deleted");
    }
    hold(files, FILE_DATABASE, &files->database, file);
    return true;
}

/* It can be done again, until the keeper lets go of the log. */
static bool apply_deleted_log(struct files *files, struct error *error)
{
    CLEANUP(pages_deinit) struct pages pages;
    if (!pages_init(&pages, files->database, files->log))
        return fail_memory(error);
    if (!pages_apply_log(&pages))
        return fail(error, ERROR_DAMAGED, "its log was deleted, and cannot be written into it: %m");
    delete_log_at_path(files);
    let_go_of_log(files);
    return true;
}

bool files_open_database(struct files *files, struct error *error)
{
    if (files->is_used && is_empty(files))
        return fail(error, ERROR_DAMAGED, "it has been emptied");
    if (!lock_database(files, error))
        return false;
    /* A log beside an empty file is a deleted database's, which its owner may still have open. */
    if (is_empty(files))
        delete_log_at_path(files);
    return !files_lack_log(files) || apply_deleted_log(files, error);
}

void files_close_database(struct files *files)
{
    let_go_of_log(files);
    inheritance_keep(files->inheritance, KEPT_DATABASE_FILE, -1);
    /* An old file shares the lock, and may have been moved to become another cache. */
    lock_first_byte(files->database, F_UNLCK);
    hold(files, FILE_DATABASE, &files->database, -1);
    files->is_used = false;
}

void files_leave_database(struct files *files)
{
    if (files_in_place(files, FILE_LOG))
        delete_log_at_path(files);
    files_close_database(files);
}

bool rename_database(const char *from, const char *to)
{
    if (rename(from, to) != 0)
        return false;
    rename(path_beside(from, FILE_LOG).text, path_beside(to, FILE_LOG).text);
    unlink(path_beside(from, FILE_LOG_INDEX).text);
    return true;
}

/* A device's number may change at a boot, and an inode's is used again. */
uint64_t identity_of_descriptor(int descriptor)
{
    struct statx status = {0};
    statx(descriptor, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
    const uint64_t parts[] = {status.stx_ino, (uint64_t)status.stx_btime.tv_sec,
                              status.stx_btime.tv_nsec};
    return XXH3_64bits(parts, sizeof parts);
}

uint64_t identity_in_name(const char *path)
{
    enum { DECIMAL = 10 };
    return strtoull(strrchr(path, '-') + 1, NULL, DECIMAL);
}

void files_name_set_aside(const struct files *files, uint64_t identity, char name[PATH_MAX])
{
    format_into(name, PATH_MAX, "%s" SET_ASIDE "%ju", files->path, (uintmax_t)identity);
}

bool files_set_aside(const struct files *files, uint64_t identity, struct error *error)
{
    char name[PATH_MAX];
    files_name_set_aside(files, identity, name);
    return rename_database(files->path, name) ||
           fail(error, ERROR_SYSTEM, "it is damaged, and cannot be set aside: %m");
}

/* In a shared folder, another user could decide what an ID gives. */
static bool is_own_file(const struct files *files, const char *path)
{
    struct stat status;
    struct stat lock;
    return lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           (status.st_uid == geteuid() ||
            (fstat(files->lock_file, &lock) == 0 && status.st_uid == lock.st_uid));
}

bool files_list_set_aside(const struct files *files, string_list *paths)
{
    char prefix[PATH_MAX];
    format_array(prefix, "%s" SET_ASIDE, path_basename(files->path));
    DIR *folder = opendir(folder_of(files).text);
    if (!folder)
        return errno != ENOMEM;
    bool is_whole = true;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!starts_with(entry->d_name, prefix))
            continue;
        const char *digits = entry->d_name + strlen(prefix);
        char path[PATH_MAX];
        format_array(path, "%s" SET_ASIDE "%s", files->path, digits);
        if (!digits[strspn(digits, "0123456789")] && is_own_file(files, path))
            is_whole &= string_list_add(paths, text_of(path));
    }
    closedir(folder);
    return is_whole;
}

int open_set_aside(const char *path, int *log)
{
    const int flags = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    *log = open(path_beside(path, FILE_LOG).text, O_RDONLY | flags);
    int file = open(path, O_RDWR | flags);
    if (file < 0)
        file = open(path, O_RDONLY | flags);
    if (file >= 0)
        TEMP_FAILURE_RETRY(flock(file, LOCK_SH));
    return file;
}

/* It is locked before it has its name, which only this mount would choose. */
int create_set_aside(const char *path)
{
    char draft[PATH_MAX];
    if (access(path, F_OK) == 0) {
        errno = EEXIST;
        return -1;
    }
    format_array(draft, "%s" DRAFT, path);
    unlink(draft);
    int file = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return -1;
    flock(file, LOCK_EX | LOCK_NB);
    if (rename(draft, path) != 0)
        close_descriptor(&file);
    return file;
}

int files_reopen_copy(const struct files *files, const char *path, int original)
{
    if (!is_own_file(files, path) || is_same_file(key_of_path(path), key_of_descriptor(original)))
        return -1;
    const int file = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    flock(file, LOCK_EX | LOCK_NB);
    return file;
}

void files_name_rescued(const struct files *files, int64_t time, char name[PATH_MAX])
{
    format_into(name, PATH_MAX, "%s" RESCUED "%jd", files->path, (intmax_t)time);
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
