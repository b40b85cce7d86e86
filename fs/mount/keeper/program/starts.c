#include "fs/mount/keeper/program/starts.h"

#include "convert/base/backoff.h"
#include "fs/mount/keeper/program/basics.h"
#include "fs/mount/keeper/readiness.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* From one start to the next. It doubles with each failure. */
enum { LEAST_PAUSE = 20, LONGEST_PAUSE = 5120 };

/* For a new server to claim the mount. Opening the cache comes later, and may take any time. */
enum { PREPARING_TIME = 30000 };

enum { SENDING_SECONDS = 2 };

void admit_guest(struct keeper *keeper, int socket, pid_t child)
{
    const struct timeval patience = {.tv_sec = SENDING_SECONDS};
    setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    struct guest *guest = keeper->guests;
    while (guest < keeper->guests + MAX_GUESTS && guest->socket >= 0)
        guest++;
    if (guest < keeper->guests + MAX_GUESTS &&
        message_send_greeting(socket, &keeper->facts, keeper->ledger))
        *guest = (struct guest){.socket = socket, .child = child, .recipe = -1};
    else
        let_go(&socket);
}

void dismiss_guest(struct guest *guest)
{
    let_go(&guest->socket);
    let_go(&guest->recipe);
    *guest = NO_GUEST;
}

void announce_mount(struct keeper *keeper)
{
    if (keeper->facts.uses_syslog)
        say_to_syslog();
    else
        say("mounted at %s", keeper->setup.label);
    announce_ready(keeper->setup.ready);
}

void start_has_worked(struct keeper *keeper)
{
    char ignored[TROUBLE_SIZE];
    launch_finish(&keeper->launch, ignored);
    keeper->pause = 0;
    if (keeper->servers_so_far == 1)
        announce_mount(keeper);
    if (keeper->asker.recipe >= 0) {
        let_go(&keeper->setup.recipe);
        keeper->setup.recipe = keeper->asker.recipe;
        keeper->asker.recipe = -1;
    }
    const char *loss = keeper->server.loss;
    message_send_text(keeper->asker.socket, loss[0] ? MESSAGE_LOSS : MESSAGE_DONE, loss);
    dismiss_guest(&keeper->asker);
}

static void note_failure(struct keeper *keeper, const char *reason, int final_status)
{
    message_send_text(keeper->asker.socket, MESSAGE_REFUSED, reason);
    dismiss_guest(&keeper->asker);
    if (keeper->servers_so_far == 0) {
        keeper->final_status = final_status;
    } else if (keeper->facts.is_served) {
        say("the new server cannot start, so the old one goes on");
    } else {
        snprintf(keeper->facts.trouble, TROUBLE_SIZE, "%s", reason);
        keeper->pause = (int64_t)back_off((double)keeper->pause, 2 * LEAST_PAUSE, LONGEST_PAUSE);
        say("the server cannot start, and will be tried again");
    }
}

void start_has_failed(struct keeper *keeper, int status)
{
    char reason[TROUBLE_SIZE] = "";
    launch_finish(&keeper->launch, reason);
    if (!reason[0] || WIFSIGNALED(status)) {
        snprintf(reason, sizeof reason, "the new server %s", describe_end(status));
        say("%s", reason);
    }
    const bool has_own_status = WIFEXITED(status) && WEXITSTATUS(status);
    note_failure(keeper, reason, has_own_status ? WEXITSTATUS(status) : EXIT_FAILURE);
}

static void start(struct keeper *keeper)
{
    const int recipe = keeper->asker.recipe >= 0 ? keeper->asker.recipe : keeper->setup.recipe;
    const int socket = launch_begin(&keeper->launch, keeper->setup.program, recipe);
    keeper->launch_time = now();
    if (socket >= 0) {
        admit_guest(keeper, socket, keeper->launch.process);
        return;
    }
    char reason[TROUBLE_SIZE];
    snprintf(reason, sizeof reason, "cannot start a process: %m");
    say("%s", reason);
    note_failure(keeper, reason, EXIT_FAILURE);
}

static bool take_asker(struct keeper *keeper)
{
    for (struct guest *guest = keeper->guests; guest < keeper->guests + MAX_GUESTS; guest++) {
        if (guest->wants_restart) {
            keeper->asker = *guest;
            *guest = NO_GUEST;
            return true;
        }
    }
    return false;
}

static int64_t next_start(const struct keeper *keeper)
{
    if (keeper->setup.recipe < 0 || keeper->server.socket >= 0)
        return NEVER;
    return keeper->launch_time + MAX(keeper->pause, LEAST_PAUSE);
}

int64_t tend_starts(struct keeper *keeper)
{
    while (!keeper->launch.process && (take_asker(keeper) || now() >= next_start(keeper)))
        start(keeper);
    if (!keeper->launch.process)
        return next_start(keeper);
    if (keeper->server.child == keeper->launch.process)
        return NEVER;
    if (now() < keeper->launch_time + PREPARING_TIME)
        return keeper->launch_time + PREPARING_TIME;
    say("the new server is not prepared after %d s", PREPARING_TIME / 1000);
    kill(keeper->launch.process, SIGKILL);
    return NEVER;
}
