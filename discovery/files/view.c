#include "discovery/files/view.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/mounts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdint.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { MAX_LINKS = 40, MAX_STEPS = 1 << 14 };

void found_close(struct found *found)
{
    close_descriptor(&found->descriptor);
}

bool join_path(char out[PATH_MAX], const char *folder, const char *name)
{
    return format_into(out, PATH_MAX, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
}

void found_identity(const struct found *found, char identity[IDENTITY_SIZE])
{
    const struct stat *status = &found->status;
    format_into(identity, IDENTITY_SIZE, "%jx:%jx:%jx:%jx.%lx:%jx.%lx:%s",
                (uintmax_t)status->st_dev, (uintmax_t)status->st_ino, (uintmax_t)status->st_size,
                (uintmax_t)status->st_mtime, status->st_mtim.tv_nsec, (uintmax_t)status->st_ctime,
                status->st_ctim.tv_nsec, found->path);
}

static bool fail_to_open(struct error *error, int number)
{
    errno = number;
    return fail_errno(error, "cannot open");
}

/* Stands on `descriptor`, the result of an open. */
static bool step_to(struct found *at, int descriptor, struct error *error)
{
    found_close(at);
    at->descriptor = descriptor;
    return (descriptor >= 0 && fstat(descriptor, &at->status) == 0) || fail_to_open(error, errno);
}

static bool may_enter_filesystem(const struct found *at, struct error *error)
{
    struct statfs filesystem;
    if (fstatfs(at->descriptor, &filesystem) != 0)
        return fail_to_open(error, errno);
    if (filesystem.f_type == PROC_SUPER_MAGIC || filesystem.f_type == SYSFS_MAGIC)
        return fail(error, ERROR_NOT_FOUND, "the path leads into /proc or /sys");
    if (filesystem.f_type == FUSE_SUPER_MAGIC && is_gsymfs_device(at->status.st_dev))
        return fail(error, ERROR_NOT_FOUND, "the path leads into a gsymfs mount");
    return true;
}

/* The kernel would follow a path into this mount, so it is walked a name at a time. */
struct walker {
    const struct view *view;
    struct found *at;
    char rest[PATH_MAX];
    const char *next;
    uint32_t links;
    bool must_be_public;
};

/* Where POSIX ACLs are not supported, as on NFS 4 or FUSE, the mode may not be the whole truth. */
static bool all_may_search(const struct found *folder)
{
    const mode_t all = S_IXUSR | S_IXGRP | S_IXOTH;
    char link[32];
    format_array(link, "/proc/self/fd/%d", folder->descriptor);
    return (folder->status.st_mode & all) == all &&
           getxattr(link, "system.posix_acl_access", NULL, 0) < 0 && errno == ENODATA;
}

/* Starts again at the root, with `folder` and `link` put before the names still to be walked. */
static bool restart(struct walker *walker, struct text folder, const char *link,
                    struct error *error)
{
    char path[PATH_MAX];
    if (!format_array(path, "%.*s/%s%s", TEXT_ARGUMENTS(folder), link, walker->next))
        return fail_to_open(error, ENAMETOOLONG);
    walker->next = memcpy(walker->rest, path, strlen(path) + 1);
    walker->at->path[0] = 0;
    return step_to(walker->at, fcntl(walker->view->root, F_DUPFD_CLOEXEC, 0), error);
}

static bool follow_link(struct walker *walker, struct error *error)
{
    char target[PATH_MAX];
    const ssize_t size = readlinkat(walker->at->descriptor, "", target, sizeof target - 1);
    if (size < 0 || ++walker->links > MAX_LINKS)
        return fail_to_open(error, size < 0 ? errno : ELOOP);
    target[size] = 0;
    walker->at->is_link |= walker->next[0] == 0;
    return restart(walker, text_of(target[0] == '/' ? "" : walker->at->path), target, error);
}

static bool step(struct walker *walker, const char *name, struct error *error)
{
    struct found *at = walker->at;
    const size_t size = strlen(at->path);
    const dev_t device = at->status.st_dev;
    if (walker->must_be_public && !all_may_search(at))
        return fail_to_open(error, EACCES);
    if (strcmp(name, "..") == 0) {
        /* Opening ".." could leave the root while a folder is being moved. */
        if (faccessat(at->descriptor, ".", X_OK, AT_EACCESS) != 0)
            return fail_to_open(error, errno);
        return size == 0 || restart(walker, path_directory(at->path), "", error);
    }
    if (!step_to(at, openat(at->descriptor, name, O_PATH | O_NOFOLLOW | O_CLOEXEC), error))
        return false;
    if (S_ISLNK(at->status.st_mode))
        return follow_link(walker, error);
    if (strcmp(name, ".") != 0 && !format_into(at->path + size, PATH_MAX - size, "/%s", name))
        return fail_to_open(error, ENAMETOOLONG);
    return at->status.st_dev == device || may_enter_filesystem(at, error);
}

static bool walk(const struct view *view, const char *path, bool must_be_public,
                 struct found *found, struct error *error)
{
    struct walker walker = {
        .view = view, .at = found, .next = path, .must_be_public = must_be_public};
    if (!restart(&walker, text_of(""), "", error))
        return false;
    for (uint32_t steps = 0; *(walker.next += strspn(walker.next, "/")); steps++) {
        char name[NAME_MAX + 1];
        const size_t size = strcspn(walker.next, "/");
        if (!format_array(name, "%.*s", (int)size, walker.next) || steps == MAX_STEPS)
            return fail_to_open(error, ENAMETOOLONG);
        walker.next += size;
        if (!step(&walker, name, error))
            return false;
    }
    if (found->path[0] == 0)
        format_array(found->path, "/");
    return true;
}

static bool find_plainly(const char *path, struct found *found, struct error *error)
{
    if (!step_to(found, open(path, O_PATH | O_CLOEXEC), error))
        return false;
    /* A deleted file, reached through /proc, has no real path. */
    if (!realpath(path, found->path))
        format_array(found->path, "%s", path);
    return true;
}

static bool is_acceptable(const struct view *view, const struct stat *status, struct error *error)
{
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
        return fail(error, ERROR_NOT_FOUND, "not a regular file");
    return status->st_ino != view->cache_inode || status->st_dev != view->cache_device ||
           fail(error, ERROR_NOT_FOUND, "it is the cache of this mount");
}

bool view_find(const struct view *view, const char *path, struct found *found, struct error *error)
{
    found->descriptor = -1;
    found->is_link = false;
    if (!rights_assume(view->caller, view->own, error))
        return false;
    const bool exists =
        view->is_guarded ? walk(view, path, false, found, error) : find_plainly(path, found, error);
    rights_restore(view->caller, view->own);
    if (exists && is_acceptable(view, &found->status, error))
        return true;
    found_close(found);
    return false;
}

bool view_is_public(const struct view *view, const char *path)
{
    CLEANUP(found_close) struct found found = FOUND_NOTHING;
    struct error ignored;
    return walk(view, path, true, &found, &ignored);
}

bool view_reopen(const struct view *view, struct found *found, struct error *error)
{
    bool opened =
        is_acceptable(view, &found->status, error) && rights_assume(view->caller, view->own, error);
    if (opened) {
        /* Without O_NONBLOCK, the file's owner could hold this up with a lease. */
        const int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
        opened = step_to(found,
                         view->is_guarded ? reopen_descriptor(found->descriptor, flags)
                                          : open(found->path, flags),
                         error);
        rights_restore(view->caller, view->own);
    }
    if (!opened)
        found_close(found);
    return opened;
}

bool view_open(const struct view *view, const char *path, struct found *found, struct error *error)
{
    if (!view_find(view, path, found, error))
        return false;
    if (S_ISREG(found->status.st_mode))
        return view_reopen(view, found, error);
    found_close(found);
    return fail(error, ERROR_NOT_FOUND, "a folder, not a file");
}

bool view_list(const struct view *view, struct found *folder, string_list *names,
               struct error *error)
{
    if (!view_reopen(view, folder, error))
        return false;
    DIR *stream = fdopendir(folder->descriptor);
    if (!stream)
        return fail_to_open(error, errno);
    folder->descriptor = -1;
    bool stored = true;
    for (const struct dirent *entry; stored && (entry = readdir(stream));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            stored = string_list_add(names, text_of(entry->d_name));
    closedir(stream);
    string_list_sort(names);
    return stored || fail_memory(error);
}
