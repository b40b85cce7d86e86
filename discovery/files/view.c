#include "discovery/files/view.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "discovery/files/mounts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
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
    identity_format(&found->status, found->path, identity);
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

/* Opens with O_PATH, under openat2's rules. */
static int open_path(int folder, const char *path, uint64_t rules)
{
    const struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = rules};
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}

/* Call it with the caller's rights. It fails only if they cannot be taken again. */
static bool add_to_watch(const struct view *view, struct found *at, int *mark, struct error *error)
{
    if (!watch_is_active(view->watch))
        return true;
    *mark = watch_inode(view->watch, at->descriptor, &at->status);
    if (*mark == WATCH_DENIED) {
        /* A caller may search a folder that it cannot read. */
        rights_assume(NULL, view->own, error);
        *mark = watch_inode(view->watch, at->descriptor, &at->status);
        if (*mark < 0)
            watch_give_up(view->watch);
        if (!rights_assume(view->caller, view->own, error))
            return false;
    }
    /* The status must be no older than the watch. */
    if (fstat(at->descriptor, &at->status) != 0)
        watch_give_up(view->watch);
    return true;
}

/* The kernel would follow a path into this mount, so links and mounts are crossed by hand. */
struct walker {
    const struct view *view;
    struct found *at; /* with no descriptor, the root */
    char *rest;       /* PATH_MAX bytes, which `next` points into */
    const char *next;
    uint32_t links;
    int mark; /* of `at`, in the view's watch */
    bool must_be_public;
    bool may_leap; /* what stopped the last leap is behind */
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
    walker->may_leap = true;
    found_close(walker->at);
    return true;
}

static bool stand_on_root(struct walker *walker, struct error *error)
{
    const struct view *view = walker->view;
    if (watch_is_active(view->watch))
        watch_mounts_below(view->watch, view->root);
    return step_to(walker->at, fcntl(view->root, F_DUPFD_CLOEXEC, 0), error) &&
           add_to_watch(view, walker->at, &walker->mark, error);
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

/* Extends a canonical path. False if it grows too long, or if ".." is among the names. */
static bool append_names(char path[PATH_MAX], const char *names)
{
    size_t end = strlen(path);
    while (*names) {
        const size_t size = strcspn(names, "/");
        const bool is_dot = size == 1 && names[0] == '.';
        const bool is_dot_dot = size == 2 && names[0] == '.' && names[1] == '.';
        if (is_dot_dot)
            return false;
        if (!is_dot) {
            if (end + 1 + size >= PATH_MAX)
                return false;
            path[end++] = '/';
            memcpy(path + end, names, size);
            end += size;
            path[end] = 0;
        }
        names += size;
        names += strspn(names, "/");
    }
    return true;
}

static bool step(struct walker *walker, const char *name, struct error *error)
{
    struct found *at = walker->at;
    const dev_t device = at->status.st_dev;
    if (walker->must_be_public && !all_may_search(at))
        return fail_to_open(error, EACCES);
    if (strcmp(name, "..") == 0) {
        /* Opening ".." could leave the root while a folder is being moved. */
        if (faccessat(at->descriptor, ".", X_OK, AT_EACCESS) != 0)
            return fail_to_open(error, errno);
        return at->path[0] == 0 || restart(walker, path_directory(at->path), "", error);
    }
    watch_name(walker->view->watch, walker->mark, name);
    if (!step_to(at, openat(at->descriptor, name, O_PATH | O_NOFOLLOW | O_CLOEXEC), error))
        return false;
    if (S_ISLNK(at->status.st_mode))
        return follow_link(walker, error);
    if (!append_names(at->path, name))
        return fail_to_open(error, ENAMETOOLONG);
    walker->may_leap = at->status.st_dev != device;
    if (at->status.st_dev != device && !may_enter_filesystem(at, error))
        return false;
    return add_to_watch(walker->view, at, &walker->mark, error);
}

enum leap { LEAP_ARRIVED, LEAP_FAILED, LEAP_STOPPED };

/* Takes all the remaining names in one call, unless a link, a mount or ".." is among them. */
static enum leap leap(struct walker *walker, struct error *error)
{
    struct found *at = walker->at;
    const size_t size = strlen(at->path);
    walker->may_leap = false;
    if (append_names(at->path, walker->next)) {
        const int folder = at->descriptor >= 0 ? at->descriptor : walker->view->root;
        const int descriptor = open_path(folder, walker->next,
                                         RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
        if (descriptor >= 0 || errno == ENOENT || errno == EACCES)
            return step_to(at, descriptor, error) ? LEAP_ARRIVED : LEAP_FAILED;
    }
    at->path[size] = 0;
    return LEAP_STOPPED;
}

static bool walk_names(struct walker *walker, struct error *error)
{
    for (uint32_t steps = 0;; steps++) {
        walker->next += strspn(walker->next, "/");
        const size_t size = strcspn(walker->next, "/");
        const bool needs_each_name = walker->must_be_public || watch_is_active(walker->view->watch);
        if (size && walker->may_leap && !needs_each_name) {
            const enum leap outcome = leap(walker, error);
            if (outcome != LEAP_STOPPED)
                return outcome == LEAP_ARRIVED;
        }
        if (walker->at->descriptor < 0 && !stand_on_root(walker, error))
            return false;
        if (size == 0)
            return true;
        if (size > NAME_MAX || steps == MAX_STEPS)
            return fail_to_open(error, ENAMETOOLONG);
        char name[NAME_MAX + 1];
        *(char *)mempcpy(name, walker->next, size) = 0;
        walker->next += size;
        if (!step(walker, name, error))
            return false;
    }
}

static bool walk(const struct view *view, const char *path, bool must_be_public,
                 struct found *found, struct error *error)
{
    char rest[PATH_MAX];
    struct walker walker = {.view = view,
                            .at = found,
                            .rest = rest,
                            .next = rest,
                            .must_be_public = must_be_public,
                            .may_leap = true};
    /* The path may be the one in `found`. It must have room for a slash in front. */
    if (!memccpy(rest, path, 0, sizeof rest - 1))
        return fail_to_open(error, ENAMETOOLONG);
    found->path[0] = 0;
    if (!walk_names(&walker, error))
        return false;
    if (found->path[0] == 0)
        format_array(found->path, "/");
    return true;
}

static bool find_plainly(const char *path, struct found *found, struct error *error)
{
    if (!step_to(found, open(path, O_PATH | O_CLOEXEC), error))
        return false;
    /* Reached through /proc, a file may be deleted, or be another than the one at its path here. */
    struct stat real;
    if (!realpath(path, found->path) || stat(found->path, &real) != 0 ||
        real.st_dev != found->status.st_dev || real.st_ino != found->status.st_ino)
        format_array(found->path, "%s", path);
    return true;
}

static bool is_acceptable(const struct view *view, const struct stat *status, struct error *error)
{
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
        return fail(error, ERROR_NOT_FOUND, "not a regular file");
    if (S_ISREG(status->st_mode) && view->is_off_limits &&
        view->is_off_limits(view->off_limits_context, status->st_dev, status->st_ino))
        return fail(error, ERROR_NOT_FOUND, "it is the cache of this mount");
    return true;
}

/* A watch hears of changes to files, but not of the end of a shortage or of a disk's fault. */
static void doubt_passing_failure(const struct view *view, const struct error *error)
{
    if (view->watch && error->kind != ERROR_NOT_FOUND && error->number != EACCES)
        watch_give_up(view->watch);
}

bool view_find(const struct view *view, const char *path, struct found *found, struct error *error)
{
    found->descriptor = -1;
    found->is_link = false;
    if (view->watch && !view->is_guarded)
        watch_give_up(view->watch);
    bool exists = rights_assume(view->caller, view->own, error);
    if (exists) {
        exists = view->is_guarded ? walk(view, path, false, found, error)
                                  : find_plainly(path, found, error);
        rights_restore(view->caller, view->own);
    }
    if (exists && is_acceptable(view, &found->status, error))
        return true;
    doubt_passing_failure(view, error);
    found_close(found);
    return false;
}

enum view_glance view_glance(const struct view *view, const char *canonical_path,
                             struct stat *status)
{
    const uint64_t rules = RESOLVE_CACHED | RESOLVE_NO_SYMLINKS;
    struct error ignored;
    rights_assume(NULL, view->own, &ignored);
    CLEANUP(close_descriptor)
    int descriptor = view->is_guarded
                         ? open_path(view->root, canonical_path, rules | RESOLVE_IN_ROOT)
                         : open_path(AT_FDCWD, canonical_path, rules);
    if (descriptor < 0)
        return errno == ENOENT ? GLANCE_MISSING : GLANCE_UNKNOWN;
    struct statx seen;
    if (statx(descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &seen) != 0)
        return GLANCE_UNKNOWN;
    *status = (struct stat){.st_dev = makedev(seen.stx_dev_major, seen.stx_dev_minor),
                            .st_ino = seen.stx_ino,
                            .st_mode = seen.stx_mode,
                            .st_nlink = seen.stx_nlink,
                            .st_uid = seen.stx_uid,
                            .st_gid = seen.stx_gid,
                            .st_size = (off_t)seen.stx_size,
                            .st_mtim = {seen.stx_mtime.tv_sec, seen.stx_mtime.tv_nsec},
                            .st_ctim = {seen.stx_ctime.tv_sec, seen.stx_ctime.tv_nsec}};
    return GLANCE_FOUND;
}

bool view_is_public(const struct view *view, const char *path)
{
    CLEANUP(found_close) struct found found = FOUND_NOTHING;
    struct error ignored;
    rights_assume(NULL, view->own, &ignored);
    return walk(view, path, true, &found, &ignored);
}

static bool reopen_as_caller(const struct view *view, struct found *found, struct error *error)
{
    /* A folder is opened only to be listed. */
    if (S_ISDIR(found->status.st_mode)) {
        int mark = WATCH_FAILED;
        if (!add_to_watch(view, found, &mark, error))
            return false;
        watch_name(view->watch, mark, NULL);
    }
    /* Without O_NONBLOCK, the file's owner could hold this up with a lease. */
    const int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
    const int descriptor =
        view->is_guarded ? reopen_descriptor(found->descriptor, flags) : open(found->path, flags);
    return step_to(found, descriptor, error);
}

bool view_reopen(const struct view *view, struct found *found, struct error *error)
{
    bool opened =
        is_acceptable(view, &found->status, error) && rights_assume(view->caller, view->own, error);
    if (opened) {
        opened = reopen_as_caller(view, found, error);
        rights_restore(view->caller, view->own);
    }
    if (opened)
        return true;
    doubt_passing_failure(view, error);
    found_close(found);
    return false;
}

static bool open_file(const struct view *view, const char *path, struct found *found,
                      struct error *error)
{
    if (!view_find(view, path, found, error))
        return false;
    if (S_ISREG(found->status.st_mode))
        return view_reopen(view, found, error);
    found_close(found);
    return fail(error, ERROR_NOT_FOUND, "a folder, not a file");
}

bool view_open(const struct view *view, const char *path, struct found *found, struct error *error)
{
    rights_begin_series();
    const bool opened = open_file(view, path, found, error);
    rights_end_series();
    return opened;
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
