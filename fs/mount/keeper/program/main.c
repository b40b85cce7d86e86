/* The keeper holds a mount while its servers come and go. This file waits for what happens next. */
#include "fs/mount/keeper/program/basics.h"
#include "fs/mount/keeper/program/starts.h"
#include "fs/mount/keeper/program/succession.h"
#include "fs/mount/keeper/program/trust.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { ON_SIGNAL, ON_SERVER, ON_LIFELINE, ON_DEVICE, ON_LISTENER, ON_GUEST = ON_LISTENER + 2 };

/* For a last server to claim the mount, and then to open the cache or show progress. */
enum { LAST_START_TIME = 10000, LAST_WORK_TIME = 120000 };

/* Anyone may ask whether there is a server. */
static void hear_listener(struct keeper *keeper, int listener)
{
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    /* The kernel gives an ended mount's number to the next, whose keeper this peer may seek. */
    if (socket < 0 || device_is_unmounted(&keeper->device)) {
        let_go(&socket);
        return;
    }
    if (is_trusted(socket, listener == keeper->setup.listeners[0])) {
        admit_guest(keeper, socket, 0);
        return;
    }
    struct keeper_facts facts = {.is_served = keeper->facts.is_served};
    if (keeper->facts.trouble[0])
        snprintf(facts.trouble, sizeof facts.trouble, "its log says why");
    message_send_greeting(socket, &facts, -1);
    let_go(&socket);
}

static void hear_guest(struct keeper *keeper, struct guest *guest)
{
    struct message message;
    int descriptor = -1;
    const enum message_kind kind = message_receive(guest->socket, &message, &descriptor);
    const char *refusal = "the mount's keeper is of another version; unmount, and mount again";
    const bool is_understood = message.version == KEEPER_VERSION && !guest->wants_restart;
    if (is_understood && kind == MESSAGE_CLAIM) {
        grant_claim(keeper, guest, descriptor);
        return;
    }
    if (is_understood && kind == MESSAGE_RESTART) {
        guest->wants_restart = keeper->setup.recipe >= 0;
        guest->recipe = descriptor;
        descriptor = -1;
        if (guest->wants_restart)
            return;
        refusal = "this keeper starts no servers. Run a new `gsymfs mount --attach`, which takes "
                  "over from the old";
    }
    message_send_text(guest->socket, MESSAGE_REFUSED, refusal);
    dismiss_guest(guest);
    let_go(&descriptor);
}

static void hear_signal(struct keeper *keeper)
{
    struct signalfd_siginfo info;
    if (read(keeper->signals, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGCHLD) {
        collect_children(keeper);
        return;
    }
    say("ending the mount at %s on SIG%s", keeper->setup.label, sigabbrev_np((int)info.ssi_signo));
    keeper->final_status = EXIT_SUCCESS;
}

static int exit_status_of(int status)
{
    return status <= 0 ? EXIT_SUCCESS : WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

static void hear_device(struct keeper *keeper)
{
    const uint64_t handle = device_refuse(&keeper->device);
    if (handle)
        holdings_add(&keeper->closed_handles, (int64_t)handle, -1);
}

static void end_if_unmounted(struct keeper *keeper, int final_status)
{
    if (!device_is_unmounted(&keeper->device))
        return;
    say("%s has been unmounted", keeper->setup.label);
    keeper->final_status = final_status;
}

/* When calls begin to fail, for want of a server. */
static int64_t refusal_time(const struct keeper *keeper)
{
    const bool may_wait = keeper->facts.is_served || keeper->setup.max_wait == 0;
    return may_wait ? NEVER : keeper->unserved_since + keeper->setup.max_wait;
}

/* When the keeper of an ended mount stops waiting for a last server. */
static int64_t parting_time(const struct keeper *keeper)
{
    if (!keeper->end_time)
        return NEVER;
    return keeper->server.socket < 0
               ? keeper->end_time + LAST_START_TIME
               : MAX(keeper->end_time, keeper->server.busy_time) + LAST_WORK_TIME;
}

/* Acts on one event at most, because each may change what the others mean. */
static void step(struct keeper *keeper)
{
    const int64_t next_start = tend_starts(keeper);
    if (keeper->final_status >= 0)
        return;
    const bool refuses = now() >= refusal_time(keeper);
    /* Each request wakes all who poll the device, so it is left alone while a server reads it. */
    const int device = keeper->facts.is_served ? -1 : keeper->device.descriptor;
    struct pollfd events[ON_GUEST + MAX_GUESTS] = {
        [ON_SIGNAL] = {.fd = keeper->signals, .events = POLLIN},
        [ON_SERVER] = {.fd = keeper->server.socket, .events = POLLIN},
        [ON_LIFELINE] = {.fd = keeper->server.lifeline},
        [ON_DEVICE] = {.fd = device, .events = refuses ? POLLIN : 0},
        [ON_LISTENER] = {.fd = keeper->setup.listeners[0], .events = POLLIN},
        [ON_LISTENER + 1] = {.fd = keeper->setup.listeners[1], .events = POLLIN}};
    for (size_t i = 0; i < MAX_GUESTS; i++)
        events[ON_GUEST + i] = (struct pollfd){.fd = keeper->guests[i].socket, .events = POLLIN};
    const int64_t deadline = refuses ? next_start : MIN(next_start, refusal_time(keeper));
    poll(events, COUNT_OF(events), time_until(MIN(deadline, parting_time(keeper))));
    size_t guest = 0;
    while (guest < MAX_GUESTS && !events[ON_GUEST + guest].revents)
        guest++;
    if (events[ON_SIGNAL].revents) {
        hear_signal(keeper);
    } else if (events[ON_SERVER].revents || events[ON_LIFELINE].revents) {
        if (events[ON_LIFELINE].revents || !hear_server(keeper))
            end_if_unmounted(keeper, exit_status_of(bury_server(keeper)));
    } else if (guest < MAX_GUESTS) {
        hear_guest(keeper, &keeper->guests[guest]);
    } else if (events[ON_DEVICE].revents & POLLERR) {
        end_if_unmounted(keeper, EXIT_SUCCESS);
    } else {
        /* These change nothing, and a flood of one must not starve the others. */
        for (size_t i = ON_LISTENER; i < ON_GUEST; i++)
            if (events[i].revents)
                hear_listener(keeper, events[i].fd);
        if (events[ON_DEVICE].revents)
            hear_device(keeper);
    }
}

static bool read_setup(struct keeper_setup *setup, const char *number)
{
    enum { DECIMAL = 10 };
    int file = (int)strtol(number, NULL, DECIMAL);
    if (pread(file, setup, sizeof *setup, 0) != sizeof *setup)
        return false;
    let_go(&file);
    const int inherited[] = {setup->device, setup->listeners[0], setup->listeners[1], setup->ready,
                             setup->recipe};
    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        fcntl(inherited[i], F_SETFD, FD_CLOEXEC);
    return true;
}

static bool prepare(struct keeper *keeper)
{
    struct stat namespace = {0};
    stat("/proc/self/ns/pid", &namespace);
    keeper->facts = (struct keeper_facts){.pid_namespace = namespace.st_ino,
                                          .started = time(NULL),
                                          .process = getpid(),
                                          .allows_other = keeper->setup.allows_other,
                                          .uses_syslog = keeper->setup.ready >= 0};
    memcpy(keeper->facts.mountpoint, keeper->setup.mountpoint, PATH_MAX);
    keeper->server = NO_SERVER;
    keeper->asker = NO_GUEST;
    for (size_t i = 0; i < MAX_GUESTS; i++)
        keeper->guests[i] = NO_GUEST;
    keeper->unserved_since = now();
    keeper->device.descriptor = keeper->setup.device;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    keeper->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    keeper->ledger = memfd_create("ledger", MFD_CLOEXEC);
    return keeper->signals >= 0 && keeper->ledger >= 0 && chdir("/") == 0 &&
           getrandom(&keeper->facts.seed, sizeof keeper->facts.seed, 0) > 0 &&
           device_open(&keeper->device, keeper->setup.device);
}

static bool has_only_copy(const struct keeper *keeper)
{
    return !keeper->is_secured && holdings_have_deleted_cache(&keeper->descriptors);
}

/* Only a server can rescue a deleted cache. A second signal ends the wait. False for a loss. */
static bool await_rescue(struct keeper *keeper)
{
    char ignored[TROUBLE_SIZE];
    if (!has_only_copy(keeper))
        return !keeper->has_lost;
    say("the cache was deleted, so a last server has to rescue it");
    keeper->final_status = -1;
    keeper->end_time = now();
    while (has_only_copy(keeper) && keeper->final_status < 0 && now() < parting_time(keeper))
        step(keeper);
    if (keeper->launch.process)
        launch_finish(&keeper->launch, ignored);
    if (!has_only_copy(keeper))
        return !keeper->has_lost;
    say("lost what the deleted cache held, as no server has rescued it");
    return false;
}

static int finish(struct keeper *keeper)
{
    let_go(&keeper->setup.listeners[0]);
    if (keeper->setup.must_unmount)
        device_unmount(&keeper->device, keeper->setup.mountpoint);
    let_go(&keeper->device.descriptor);
    int status = keeper->final_status;
    if (keeper->facts.is_served) {
        if (!dismiss_server(keeper, MESSAGE_END))
            return status;
        const int servers_status = exit_status_of(bury_server(keeper));
        status = status ?: servers_status;
    }
    /* A server that is still starting dies with its parent. */
    return await_rescue(keeper) ? status : status ?: EXIT_FAILURE;
}

int main(int count, char **arguments)
{
    static struct keeper keeper = {.final_status = -1};
    if (count != 3 || !read_setup(&keeper.setup, arguments[2])) {
        say(KEEPER_NAME " is started by `gsymfs mount` and `gsymfs keep`");
        return EXIT_FAILURE;
    }
    /* So that `killall gsymfs` ends the mount. */
    prctl(PR_SET_NAME, "gsymfs");
    if (!prepare(&keeper)) {
        say("%s: cannot keep the mount: %m", keeper.setup.label);
        keeper.final_status = EXIT_FAILURE;
    } else if (keeper.setup.recipe < 0) {
        announce_mount(&keeper);
    }
    while (keeper.final_status < 0)
        step(&keeper);
    return finish(&keeper);
}
