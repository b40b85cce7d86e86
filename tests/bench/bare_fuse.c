/* The least that a FUSE filesystem can do: it serves one file, and the kernel may keep neither its
 * entry nor its attributes. The benchmark's peer, and a disk that tests can hang with SIGSTOP.
 *
 * usage: bare_fuse MOUNTPOINT FILE [-o OPTIONS] */
#define FUSE_USE_VERSION 312

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <string.h>
#include <sys/stat.h>

enum { FILE_NODE = FUSE_ROOT_ID + 1 };

struct served {
    const char *name;
    int descriptor;
    struct stat status;
};

static void look_up(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    const struct served *served = fuse_req_userdata(request);
    const struct fuse_entry_param entry = {.ino = FILE_NODE, .attr = served->status};
    if (parent == FUSE_ROOT_ID && strcmp(name, served->name) == 0)
        fuse_reply_entry(request, &entry);
    else
        fuse_reply_err(request, ENOENT);
}

static void get_attributes(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *file)
{
    (void)file;
    const struct served *served = fuse_req_userdata(request);
    const struct stat root = {.st_ino = FUSE_ROOT_ID, .st_mode = S_IFDIR | 0555, .st_nlink = 2};
    fuse_reply_attr(request, node == FILE_NODE ? &served->status : &root, 0);
}

static void open_file(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *file)
{
    (void)node;
    file->keep_cache = 1;
    fuse_reply_open(request, file);
}

static void read_file(fuse_req_t request, fuse_ino_t node, size_t size, off_t offset,
                      struct fuse_file_info *file)
{
    (void)node;
    (void)file;
    const struct served *served = fuse_req_userdata(request);
    struct fuse_bufvec data = FUSE_BUFVEC_INIT(size);
    data.buf[0].flags = FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK;
    data.buf[0].fd = served->descriptor;
    data.buf[0].pos = offset;
    fuse_reply_data(request, &data, FUSE_BUF_NO_SPLICE);
}

int main(int count, char **words)
{
    if (count < 3)
        errx(2, "usage: bare_fuse MOUNTPOINT FILE [-o OPTIONS]");
    struct served served = {.name = basename(words[2]), .descriptor = open(words[2], O_RDONLY)};
    if (served.descriptor < 0 || fstat(served.descriptor, &served.status) != 0)
        err(1, "%s", words[2]);
    served.status.st_ino = FILE_NODE;

    const struct fuse_lowlevel_ops operations = {
        .lookup = look_up, .getattr = get_attributes, .open = open_file, .read = read_file};
    /* libfuse skips the first word. */
    struct fuse_args arguments = FUSE_ARGS_INIT(count - 2, words + 2);
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations, sizeof operations, &served);
    if (!session || fuse_set_signal_handlers(session) != 0 ||
        fuse_session_mount(session, words[1]) != 0)
        errx(1, "cannot mount at %s", words[1]);
    struct fuse_loop_config *loop = fuse_loop_cfg_create();
    const int outcome = fuse_session_loop_mt(session, loop);
    fuse_loop_cfg_destroy(loop);
    fuse_session_unmount(session);
    fuse_session_destroy(session);
    fuse_opt_free_args(&arguments);
    return outcome < 0;
}
