#include "fs/mount/mount.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/mount/entries.h"
#include "fs/mount/handles.h"
#include "fs/mount/loop.h"
#include "fs/mount/requests.h"

#include <errno.h>
#include <linux/fuse.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/uio.h>
#include <unistd.h>

/* For each user. */
enum { MAX_WAITING_REQUESTS = 1024, MAX_RUNNING_REQUESTS = 1024 };
#define MAX_HANDLE_WEIGHT GIB

/* In seconds. */
#define TIDY_INTERVAL 1.0

enum { MILLISECONDS = 1000 };

#if FUSE_VERSION < FUSE_MAKE_VERSION(3, 17)
/*
 * These versions never pass FUSE_PARALLEL_DIROPS on, and without it one slow disk stalls every
 * lookup in a folder. So the flag is set in the reply on its way out.
 */
static _Thread_local bool is_answering_init;

static ssize_t write_reply(int descriptor, struct iovec *parts, int count, void *context)
{
    (void)context;
    if (is_answering_init && count == 2 &&
        parts[1].iov_len >= offsetof(struct fuse_init_out, max_background))
        ((struct fuse_init_out *)parts[1].iov_base)->flags |= FUSE_PARALLEL_DIROPS;
    is_answering_init = false;
    return writev(descriptor, parts, count);
}

static ssize_t read_request(int descriptor, void *data, size_t size, void *context)
{
    (void)context;
    return read(descriptor, data, size);
}

static void prepare_parallel_lookups(struct fuse_session *session)
{
    fuse_session_custom_io(session,
                           &(struct fuse_custom_io){.writev = write_reply, .read = read_request},
                           fuse_session_fd(session));
}

static void ask_for_parallel_lookups(const struct fuse_conn_info *connection)
{
    is_answering_init = connection->capable & FUSE_CAP_PARALLEL_DIROPS;
}
#else
static void prepare_parallel_lookups(struct fuse_session *session)
{
    (void)session;
}

static void ask_for_parallel_lookups(struct fuse_conn_info *connection)
{
    connection->want |= connection->capable & FUSE_CAP_PARALLEL_DIROPS;
}
#endif

static void on_init(void *context, struct fuse_conn_info *connection)
{
    struct mount *mount = context;
    /* Bytes never change, so a new mtime must not drop pages, nor each read ask for attributes. */
    connection->want &= ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ);
    connection->max_write = LARGEST_TRANSFER;
    ask_for_parallel_lookups(connection);
    mount->on_ready(mount->ready_context);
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

static bool open_session(struct mount *mount, const char *mountpoint, struct error *error)
{
    static char program[] = "gsymfs";
    char options[128];
    format_array(options, "-oro,nosuid,nodev,noatime,fsname=gsymfs,subtype=gsymfs%s",
                 mount->settings->sources.is_shared ? ",allow_other" : "");
    struct fuse_args arguments = FUSE_ARGS_INIT(2, ((char *[]){program, options, NULL}));
    struct fuse_lowlevel_ops operations = {.init = on_init, .create = on_create};
    add_entry_operations(&operations);
    add_handle_operations(&operations);
    fuse_set_log_func(log_for_libfuse);
    mount->session = fuse_session_new(&arguments, &operations, sizeof operations, mount);
    fuse_opt_free_args(&arguments);
    if (!mount->session)
        return fail_memory(error);
    if (fuse_session_mount(mount->session, mountpoint) != 0)
        return fail(
            error, ERROR_DENIED, "%s: cannot mount. %s", mountpoint,
            geteuid() == 0
                ? "In a container, add --cap-add SYS_ADMIN, and on an AppArmor host --security-opt "
                  "apparmor=unconfined"
                : "An ordinary user needs fusermount3, from the package fuse3; or use sudo");
    prepare_parallel_lookups(mount->session);
    return true;
}

struct mount *mount_create(struct service *service, const struct service_settings *settings,
                           const char *mountpoint, void (*on_ready)(void *context), void *context,
                           struct error *error)
{
    struct mount *mount = malloc(sizeof *mount);
    if (!mount) {
        fail_memory(error);
        return NULL;
    }
    *mount = (struct mount){.service = service,
                            .settings = settings,
                            .nodes = nodes_create(),
                            .uid = geteuid(),
                            .gid = getegid(),
                            .started = time(NULL),
                            .on_ready = on_ready,
                            .ready_context = context,
                            .running_requests = QUOTA_OF(MAX_RUNNING_REQUESTS),
                            .waiting_requests = QUOTA_OF(MAX_WAITING_REQUESTS),
                            .handle_weights = QUOTA_OF(MAX_HANDLE_WEIGHT),
                            .wake_watcher = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                            .loop = malloc(sizeof(struct loop)),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .unanswered = TAILQ_HEAD_INITIALIZER(mount->unanswered),
                            .has_replied = PTHREAD_COND_INITIALIZER};
    if (!mount->nodes || !mount->loop || mount->wake_watcher < 0)
        fail_memory(error);
    else if (open_session(mount, mountpoint, error))
        return mount;
    mount_destroy(mount);
    return NULL;
}

/* The watcher is the thread that called mount_serve. It returns at a signal or an unmount. */
static void watch(struct mount *mount)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGHUP);
    CLEANUP(close_descriptor) int signals = signalfd(-1, &endings, SFD_CLOEXEC);
    struct pollfd events[] = {{.fd = signals, .events = POLLIN},
                              {.fd = mount->wake_watcher, .events = POLLIN}};
    for (double next_tidy = 0; !events[0].revents && !mount->loop->end;) {
        if (clock_seconds() > next_tidy) {
            service_tidy(mount->service);
            next_tidy = clock_seconds() + TIDY_INTERVAL;
        }
        poll(events, COUNT_OF(events), (int)(requests_watch(mount) * MILLISECONDS));
        eventfd_read(mount->wake_watcher, &(eventfd_t){0});
    }
}

bool mount_serve(struct mount *mount, struct error *error)
{
    const bool has_started = loop_start(mount->loop, mount);
    if (has_started)
        watch(mount);
    requests_close(mount);
    loop_stop(mount->loop);
    fuse_session_unmount(mount->session);
    if (!has_started)
        return fail_memory(error);
    errno = mount->loop->end;
    return errno == 0 || errno == ENODEV || fail_errno(error, "the mount failed");
}

void mount_destroy(struct mount *mount)
{
    release_all_handles(mount);
    if (mount->session)
        fuse_session_destroy(mount->session);
    nodes_destroy(mount->nodes);
    quota_deinit(&mount->running_requests);
    quota_deinit(&mount->waiting_requests);
    quota_deinit(&mount->handle_weights);
    close_descriptor(&mount->wake_watcher);
    free(mount->loop);
    free(mount);
}
