#include "fs/mount/fuse/session.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/mount/fuse/entries.h"
#include "fs/mount/fuse/handles.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/uio.h>
#include <unistd.h>

/* The kernel's own requests have even numbers, and their interrupts the next odd one. */
enum { STAND_IN_INIT = 1 };

static ssize_t write_reply(int descriptor, struct iovec *parts, int count, void *context)
{
    struct mount *mount = context;
    const struct fuse_out_header *header = parts[0].iov_base;
    if (header->unique == STAND_IN_INIT)
        return header->len;
    if (header->unique & RESENT_BIT)
        retries_settle(&mount->retries, header->unique);
    return writev(descriptor, parts, count);
}

static ssize_t read_request(int descriptor, void *data, size_t size, void *context)
{
    (void)context;
    return read(descriptor, data, size);
}

/* Whoever mounts a /dev/fd/N may leave out "ro". */
static void on_create(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode,
                      struct fuse_file_info *file)
{
    (void)parent;
    (void)name;
    (void)mode;
    (void)file;
    fuse_reply_err(req, EROFS);
}

static void log_for_libfuse(enum fuse_log_level level, const char *format, va_list arguments)
{
    (void)level;
    char message[ERROR_MESSAGE_SIZE];
    vsnprintf(message, sizeof message, format, arguments);
    log_line("%.*s", (int)strcspn(message, "\n"), message);
}

static struct fuse_session *create_session(struct mount *mount, bool allows_other)
{
    static char program[] = "gsymfs";
    char options[128];
    /* Ubuntu's AppArmor profile lets fusermount3 pass only a fixed list of flags. */
    format_array(options, "-oro,nosuid,nodev,fsname=gsymfs,subtype=gsymfs%s",
                 allows_other ? ",allow_other" : "");
    struct fuse_args arguments = FUSE_ARGS_INIT(2, ((char *[]){program, options, NULL}));
    struct fuse_lowlevel_ops operations = {.create = on_create};
    add_entry_operations(&operations);
    add_handle_operations(&operations);
    fuse_set_log_func(log_for_libfuse);
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations, sizeof operations, mount);
    fuse_opt_free_args(&arguments);
    return session;
}

int session_mount(const char *mountpoint, bool allows_other, struct error *error)
{
    struct fuse_session *session = create_session(NULL, allows_other);
    int device = -1;
    if (session && fuse_session_mount(session, mountpoint) == 0)
        device = fcntl(fuse_session_fd(session), F_DUPFD_CLOEXEC, 0);
    if (session)
        fuse_session_destroy(session);
    if (device < 0)
        error_set(error, ERROR_DENIED, "%s: cannot mount. %s", mountpoint,
                  geteuid() == 0
                      ? "In a container, add --cap-add SYS_ADMIN, and on an AppArmor host "
                        "--security-opt apparmor=unconfined"
                      : "An ordinary user needs fusermount3, from the package fuse3; or use sudo");
    return device;
}

/* The keeper has answered the kernel's INIT, but libfuse serves nothing until it has seen one. */
static void play_init(struct fuse_session *session)
{
    struct {
        struct fuse_in_header header;
        struct fuse_init_in body;
    } init = {{.len = sizeof init, .opcode = FUSE_INIT, .unique = STAND_IN_INIT},
              {.major = FUSE_KERNEL_VERSION, .minor = KEEPER_FUSE_MINOR}};
    fuse_session_process_buf(session, &(struct fuse_buf){.size = sizeof init, .mem = &init});
}

bool session_join(struct mount *mount, int device, struct error *error)
{
    const struct fuse_custom_io io = {.writev = write_reply, .read = read_request};
    mount->session = create_session(mount, false);
    if (!mount->session || fuse_session_custom_io(mount->session, &io, device) != 0)
        return fail_memory(error);
    play_init(mount->session);
    return true;
}

void session_let_go(struct mount *mount)
{
    CLEANUP(close_descriptor) int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup3(nothing, fuse_session_fd(mount->session), O_CLOEXEC);
}
