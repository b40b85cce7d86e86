#include "fs/mount/fuse/mount.h"

#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/mount/fuse/loop.h"
#include "fs/mount/fuse/requests.h"
#include "fs/mount/fuse/session.h"

#include <errno.h>
#include <float.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* For each user. */
enum { MAX_WAITING_REQUESTS = 1024, MAX_RUNNING_REQUESTS = 1024 };

/* In seconds. A server that yields goes on serving while it stores its last results. */
#define TIDY_INTERVAL 1.0
#define YIELD_FLUSH_TIME 2.0

enum { MILLISECONDS = 1000 };

static bool refuse_change(const char *flag, const char *value, struct error *error)
{
    return fail(error, ERROR_DENIED, "%s cannot change without a remount; the mount has %s", flag,
                value);
}

static bool check_fixed_flags(const struct mount *mount, struct error *error)
{
    const struct service_settings *settings = mount->settings;
    const struct ledger_front *front = ledger_front(mount->ledger);
    if (settings->sources.is_shared && !mount->attachment.keeper.allows_other)
        return refuse_change("--allow-other", "it off", error);
    if (!front || !front->cache[0])
        return true;
    if (strcmp(front->cache, settings->cache) != 0)
        return refuse_change("--cache", front->cache, error);
    return strcmp(front->root, settings->root ?: "") == 0 ||
           refuse_change("--root", front->root[0] ? front->root : "none", error);
}

static bool meet_keeper(struct mount *mount, int socket, struct error *error)
{
    const struct keeper_facts *keeper = &mount->attachment.keeper;
    int ledger = -1;
    if (!attachment_init(&mount->attachment, socket, &ledger, error))
        return false;
    mount->ledger = ledger_open(ledger, error);
    if (!mount->ledger || !check_fixed_flags(mount, error))
        return false;
    struct stat namespace;
    mount->sees_callers =
        stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == keeper->pid_namespace;
    mount->settings->seed = keeper->seed;
    mount->settings->sources.mountpoint = keeper->mountpoint;
    return true;
}

struct mount *mount_attach(int socket, struct service_settings *settings, struct error *error)
{
    struct mount *mount = malloc(sizeof *mount);
    if (!mount) {
        fail_memory(error);
        return NULL;
    }
    *mount = (struct mount){.settings = settings,
                            .measured = {.lock = PTHREAD_MUTEX_INITIALIZER},
                            .uid = geteuid(),
                            .gid = getegid(),
                            .running_requests = QUOTA_OF(MAX_RUNNING_REQUESTS),
                            .waiting_requests = QUOTA_OF(MAX_WAITING_REQUESTS),
                            .wake_watcher = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                            .loop = malloc(sizeof(struct loop)),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .unanswered = TAILQ_HEAD_INITIALIZER(mount->unanswered),
                            .has_replied = PTHREAD_COND_INITIALIZER};
    if (!mount->loop || mount->wake_watcher < 0)
        fail_memory(error);
    else if (meet_keeper(mount, socket, error))
        return mount;
    mount_destroy(mount);
    return NULL;
}

const struct keeper_facts *mount_keeper(const struct mount *mount)
{
    return &mount->attachment.keeper;
}

bool mount_has_lost_server(const struct mount *mount)
{
    const struct ledger_front *front = ledger_front(mount->ledger);
    return front && front->cache[0] && !mount->attachment.keeper.is_served;
}

struct inheritance *mount_claim(struct mount *mount, struct service *service, struct error *error)
{
    struct service_settings *settings = mount->settings;
    struct inheritance *inheritance = &mount->attachment.inheritance;
    mount->service = service;
    /* Another server may have set the fixed flags since they were checked. */
    if (!attachment_claim(&mount->attachment, &settings->restarts, error) ||
        !ledger_take_over(mount->ledger, error) || !check_fixed_flags(mount, error))
        return NULL;
    mount->nodes = nodes_create(mount->ledger, settings->seed, &inheritance->last_number);
    if (mount->nodes)
        mount->handles = handle_table_create(mount->ledger, mount->nodes, inheritance);
    mount->kernel_timeout = kernel_timeout_of(mount->ledger);
    if (mount->handles && mount->kernel_timeout && guesses_init(&mount->guesses, mount->ledger) &&
        retries_init(&mount->retries, mount->ledger, settings->restarts))
        return inheritance;
    fail_memory(error);
    return NULL;
}

/* The first letter of `cache` says that both are set. */
static void record_fixed_flags(const struct mount *mount)
{
    struct ledger_front *front = ledger_front(mount->ledger);
    if (front->cache[0])
        return;
    format_array(front->root, "%s", mount->settings->root ?: "");
    format_into(front->cache + 1, sizeof front->cache - 1, "%s", mount->settings->cache + 1);
    ledger_keep_order();
    front->cache[0] = mount->settings->cache[0];
}

static void release_handle(void *handles, uint64_t number)
{
    handle_release(handles, number);
}

bool mount_resume(struct mount *mount, struct error *error)
{
    if (!handle_table_resume(mount->handles, &mount->attachment.inheritance))
        return fail_memory(error);
    record_fixed_flags(mount);
    const double max_wait =
        keeper_max_wait(kernel_timeout_seconds(mount->kernel_timeout), mount->settings->max_wait);
    const int device =
        attachment_ready(&mount->attachment, max_wait, release_handle, mount->handles, error);
    return device >= 0 && session_join(mount, device, error);
}

/* The watcher is the thread that called mount_serve. It returns what has ended its watch. */
static enum message_kind watch(struct mount *mount)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGHUP);
    CLEANUP(close_descriptor) int signals = signalfd(-1, &endings, SFD_CLOEXEC);
    struct pollfd events[] = {{.fd = mount->attachment.socket, .events = POLLIN},
                              {.fd = signals, .events = POLLIN},
                              {.fd = mount->wake_watcher, .events = POLLIN}};
    for (double next_tidy = 0; !mount->loop->end;) {
        if (clock_seconds() > next_tidy) {
            service_tidy(mount->service);
            measured_expire(&mount->measured, clock_seconds() - STAT_TO_OPEN);
            next_tidy = clock_seconds() + TIDY_INTERVAL;
        }
        poll(events, COUNT_OF(events), (int)(requests_watch(mount) * MILLISECONDS));
        if (events[0].revents)
            return attachment_hear(&mount->attachment);
        if (events[1].revents) {
            log_line("the server ends on a signal, and leaves the mount to the next");
            return MESSAGE_YIELD;
        }
        eventfd_read(mount->wake_watcher, &(eventfd_t){0});
    }
    return MESSAGE_END;
}

enum mount_end mount_serve(struct mount *mount, struct error *error)
{
    if (!loop_start(mount->loop, mount)) {
        fail_memory(error);
        return MOUNT_FAILED;
    }
    const enum message_kind order = watch(mount);
    if (order == MESSAGE_YIELD) {
        service_hand_over(mount->service, clock_seconds() + YIELD_FLUSH_TIME);
        loop_stop(mount->loop);
        retries_pardon(&mount->retries);
        return MOUNT_YIELDED;
    }
    if (order != MESSAGE_END) {
        error_set(error, ERROR_UNREACHABLE, "the mount's keeper has ended, and so has the mount");
        return MOUNT_FAILED;
    }
    errno = mount->loop->end;
    if (errno && errno != ENODEV) {
        error_set_errno(error, "cannot read the kernel's requests");
        return MOUNT_FAILED;
    }
    requests_close(mount);
    loop_stop(mount->loop);
    session_let_go(mount);
    return MOUNT_ENDED;
}

bool mount_has_ended(const struct mount *mount)
{
    return mount->attachment.has_ended;
}

bool mount_secure(struct mount *mount)
{
    const bool is_safe =
        service_secure(mount->service, attachment_ask_for_time, &mount->attachment);
    attachment_release_keeper(&mount->attachment, !is_safe);
    return is_safe;
}

void mount_destroy(struct mount *mount)
{
    handle_table_destroy(mount->handles);
    measured_expire(&mount->measured, DBL_MAX);
    if (mount->service)
        service_destroy(mount->service);
    if (mount->session)
        fuse_session_destroy(mount->session);
    nodes_destroy(mount->nodes);
    retries_deinit(&mount->retries);
    ledger_close(mount->ledger);
    attachment_deinit(&mount->attachment);
    quota_deinit(&mount->running_requests);
    quota_deinit(&mount->waiting_requests);
    close_descriptor(&mount->wake_watcher);
    free(mount->loop);
    free(mount);
}
