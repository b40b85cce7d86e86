#include "fs/mount/life/serving.h"

#include "cache/cache.h"
#include "convert/base/system.h"
#include "convert/base/text.h"
#include "fs/mount/fuse/mount.h"
#include "fs/mount/keeper/readiness.h"
#include "fs/mount/life/keeper_socket.h"
#include "fs/mount/life/mountpoint.h"
#include "fs/resolve/common/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* In seconds. */
#define KEEPER_PATIENCE 30.0
#define FLUSH_TIME 3.0
enum { ENDING_TIME = 4, RETRY_MICROSECONDS = 20000 };

struct serving {
    struct service_settings *settings;
    const struct front_end *second;
    bool is_child; /* of the keeper */
    int ready;     /* as for announce_ready */
    struct mount *mount;
    struct service *service;
    struct error second_trouble; /* has a kind if the server goes on without that */
};

static bool is_told_to_end(void)
{
    sigset_t pending;
    sigpending(&pending);
    return !sigisemptyset(&pending);
}

/* Containers start in any order. */
static int await_keeper(const char *file, struct error *error)
{
    const double deadline = clock_seconds() + KEEPER_PATIENCE;
    for (bool has_told = false;; has_told = true) {
        const int socket = keeper_connect_at(file, error);
        const bool may_come =
            socket < 0 && (error->number == ENOENT || error->number == ECONNREFUSED);
        if (!may_come || clock_seconds() > deadline || is_told_to_end())
            return socket;
        if (!has_told)
            log_line("%s; waiting for up to %.0f s", error->message, KEEPER_PATIENCE);
        usleep(RETRY_MICROSECONDS);
    }
}

/* Open files are waiting for a server that has died, so a port that was taken meanwhile must not
 * stop this one. */
static bool add_second(struct serving *serving, struct error *error)
{
    if (!serving->second || service_add(serving->service, serving->second,
                                        mount_keeper(serving->mount)->is_served, error))
        return true;
    serving->second_trouble = *error;
    return mount_has_lost_server(serving->mount);
}

/* Does all that can fail while the last server, if there is one, goes on. */
static bool prepare(struct serving *serving, const char *file, struct error *error)
{
    struct service_settings *settings = serving->settings;
    const int socket = serving->is_child ? SERVER_SOCKET_NUMBER : await_keeper(file, error);
    if (socket < 0)
        return false;
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    serving->mount = mount_attach(socket, settings, error);
    if (!serving->mount)
        return false;
    const struct keeper_facts *keeper = mount_keeper(serving->mount);
    if (serving->is_child && keeper->allows_other && !settings->sources.is_shared)
        return fail(error, ERROR_INVALID,
                    "--allow-other cannot change without a remount; the mount has it on");
    settings->sources.is_shared = keeper->allows_other;
    if (!mountpoint_hides_nothing(keeper->mountpoint, settings, error))
        return false;
    serving->service = service_create(settings, error);
    return serving->service && (!keeper->is_served || cache_check_format(settings->cache, error)) &&
           add_second(serving, error);
}

static bool start_service(struct serving *serving, struct inheritance *inheritance,
                          struct error *error)
{
    const struct keeper_facts *keeper = mount_keeper(serving->mount);
    char owner[2 * PATH_MAX];
    format_array(owner, "the mount at %s (process %d)", keeper->mountpoint,
                 serving->is_child ? keeper->process : getpid());
    return service_start(serving->service, owner, inheritance, error);
}

/* A keeper collects its child's standard error only until that is ready. Its output is the log. */
static void join_keepers_log(const struct serving *serving)
{
    const struct keeper_facts *keeper = mount_keeper(serving->mount);
    if (keeper->uses_syslog) {
        log_to_syslog(keeper->process);
        leave_terminal();
    } else {
        dup2(STDOUT_FILENO, STDERR_FILENO);
    }
}

static bool take_over(struct serving *serving, struct error *error)
{
    struct inheritance *inheritance = mount_claim(serving->mount, serving->service, error);
    if (!inheritance || !start_service(serving, inheritance, error))
        return false;
    if (serving->is_child)
        join_keepers_log(serving);
    return mount_resume(serving->mount, error);
}

static void announce(const struct serving *serving)
{
    if (serving->is_child)
        return;
    if (serving->ready < 0)
        log_line("serving the mount at %s", mount_keeper(serving->mount)->mountpoint);
    else
        log_to_syslog(getpid());
    announce_ready(serving->ready);
}

/* What is left at any _exit here is as safe to abandon as it is when the process is killed. */
static bool serve(struct serving *serving)
{
    struct error error;
    if (!take_over(serving, &error)) {
        if (mount_has_ended(serving->mount))
            _exit(mount_secure(serving->mount) ? EXIT_SUCCESS : EXIT_FAILURE);
        log_line("%s", error.message);
        _exit(EXIT_FAILURE);
    }
    announce(serving);
    if (serving->second_trouble.kind)
        log_line("%s; --listen is off until `gsymfs restart`", serving->second_trouble.message);
    const enum mount_end end = mount_serve(serving->mount, &error);
    if (end == MOUNT_FAILED)
        log_line("%s", error.message);
    if (end == MOUNT_YIELDED)
        _exit(EXIT_SUCCESS);
    const int status =
        mount_secure(serving->mount) && end == MOUNT_ENDED ? EXIT_SUCCESS : EXIT_FAILURE;
    daemon_end_within(ENDING_TIME, status);
    if (end == MOUNT_FAILED || !service_stop(serving->service, clock_seconds() + FLUSH_TIME))
        _exit(status);
    mount_destroy(serving->mount);
    return status == EXIT_SUCCESS;
}

static bool refuse(const struct error *error)
{
    log_line("%s", error->message);
    return false;
}

bool become_server(struct service_settings *settings, const struct front_end *second,
                   const char *socket, bool stays_in_foreground)
{
    struct serving serving = {
        .settings = settings, .second = second, .is_child = strcmp(socket, SERVER_SOCKET) == 0};
    struct error error;
    daemon_fill_standard_descriptors();
    /* A child's paths are settled. To follow them again could mean waiting for the mount. */
    if ((!serving.is_child && !settle_paths(serving.settings, &error)) ||
        !daemon_start(stays_in_foreground, &serving.ready, &error))
        return refuse(&error);
    if (prepare(&serving, socket, &error) &&
        (chdir("/") == 0 || fail_errno(&error, "cannot leave the working folder")))
        return serve(&serving);
    if (serving.service)
        service_destroy(serving.service);
    if (serving.mount)
        mount_destroy(serving.mount);
    return refuse(&error);
}
