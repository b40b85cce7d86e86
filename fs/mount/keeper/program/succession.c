#include "fs/mount/keeper/program/succession.h"

#include "fs/mount/keeper/program/basics.h"
#include "fs/mount/keeper/program/starts.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/*
 * A server takes 4 s at most to end, or says that it is busy. One that has died is gone at once,
 * unless a thread is stuck.
 * DYING_TIME is long, because a killed thread that has yet to run could take a request with it.
 */
enum { ENDING_TIME = 4500, DYING_TIME = 750, COLLECTING_MICROSECONDS = 200 };

static void tell_end(pid_t server, int status)
{
    say("the server (process %d) %s", server, describe_end(status));
}

void collect_children(struct keeper *keeper)
{
    int status = 0;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (child == keeper->server.child)
            keeper->server.status = status;
        if (child == keeper->slow_to_die) {
            tell_end(child, status);
            keeper->slow_to_die = 0;
        }
        if (child == keeper->launch.process)
            start_has_failed(keeper, status);
    }
}

static void let_serve(struct keeper *keeper, int64_t max_wait)
{
    const struct server *server = &keeper->server;
    int device = device_lend(&keeper->device);
    if (device < 0) {
        say("cannot open /dev/fuse for the server: %m");
        keeper->final_status = EXIT_FAILURE;
        return;
    }
    keeper->facts.is_served =
        holdings_send(&keeper->closed_handles, server->socket, MESSAGE_RELEASED) &&
        message_send(server->socket, MESSAGE_SERVE, 0, device);
    let_go(&device);
    if (!keeper->facts.is_served) {
        shutdown(server->socket, SHUT_RDWR);
        return;
    }
    keeper->setup.max_wait = max_wait;
    keeper->closed_handles.count = 0;
    keeper->facts.trouble[0] = 0;
    if (keeper->servers_so_far++)
        say("a new server has taken over");
    if (server->child && server->child == keeper->launch.process)
        start_has_worked(keeper);
}

bool hear_server(struct keeper *keeper)
{
    struct message message;
    int descriptor = -1;
    const enum message_kind kind = message_receive(keeper->server.socket, &message, &descriptor);
    if (kind == MESSAGE_HOLD)
        holdings_remove(&keeper->descriptors, message.number);
    if (kind == MESSAGE_HOLD && descriptor >= 0)
        holdings_add(&keeper->descriptors, message.number, descriptor);
    else
        let_go(&descriptor);
    if (kind == MESSAGE_BUSY)
        keeper->server.busy_time = now();
    if (kind == MESSAGE_DONE) {
        keeper->is_secured = true;
        keeper->has_lost = message.number != 0;
    }
    if (kind == MESSAGE_LOSS)
        memcpy(keeper->server.loss, message.text, TROUBLE_SIZE);
    if (kind == MESSAGE_READY && keeper->end_time)
        message_send(keeper->server.socket, MESSAGE_END, 0, -1);
    else if (kind == MESSAGE_READY && !keeper->facts.is_served)
        let_serve(keeper, message.number);
    return kind != MESSAGE_NONE;
}

/* Listens to the server until its socket closes, or `other` does. False if neither has in time. */
static bool hear_out(struct keeper *keeper, int other, int64_t milliseconds)
{
    const int64_t start = now();
    struct pollfd events[] = {{.fd = keeper->server.socket, .events = POLLIN}, {.fd = other}};
    while (poll(events, COUNT_OF(events),
                time_until(MAX(start, keeper->server.busy_time) + milliseconds)) > 0)
        if (events[1].revents || !hear_server(keeper))
            return true;
    return false;
}

static void kill_server(const struct server *server)
{
    if (server->child && server->status < 0)
        kill(server->child, SIGKILL);
}

int bury_server(struct keeper *keeper)
{
    struct server *server = &keeper->server;
    const int64_t deadline = now() + DYING_TIME;
    kill_server(server);
    hear_out(keeper, -1, DYING_TIME);
    while (server->child && server->status < 0 && now() < deadline) {
        usleep(COLLECTING_MICROSECONDS);
        collect_children(keeper);
    }
    const int status = server->status;
    device_take_back(&keeper->device);
    if (keeper->facts.is_served) {
        keeper->unserved_since = now();
        if (status > 0)
            tell_end(server->child, status);
        if (status < 0) {
            say("the server has ended");
            keeper->slow_to_die = server->child;
        }
    }
    keeper->facts.is_served = false;
    let_go(&server->socket);
    let_go(&server->lifeline);
    *server = NO_SERVER;
    return status;
}

bool dismiss_server(struct keeper *keeper, enum message_kind order)
{
    const struct server *server = &keeper->server;
    message_send(server->socket, order, 0, -1);
    if (hear_out(keeper, server->lifeline, ENDING_TIME))
        return true;
    say("the server does not end when told to");
    kill_server(server);
    return hear_out(keeper, server->lifeline, DYING_TIME);
}

void grant_claim(struct keeper *keeper, struct guest *guest, int lifeline)
{
    if (keeper->server.socket >= 0) {
        say("the server is being replaced");
        if (!dismiss_server(keeper, MESSAGE_YIELD)) {
            message_send_text(guest->socket, MESSAGE_REFUSED,
                              "the server that has the mount does not end");
            dismiss_guest(guest);
            let_go(&lifeline);
            return;
        }
        bury_server(keeper);
    }
    /* A child that has been collected is no longer ours to signal. */
    const pid_t child = guest->child == keeper->launch.process ? guest->child : 0;
    keeper->server = (struct server){guest->socket, lifeline, child, .status = -1};
    *guest = NO_GUEST;
    if (!holdings_send(&keeper->descriptors, keeper->server.socket, MESSAGE_HOLD) ||
        !message_send(keeper->server.socket, MESSAGE_GRANTED, keeper->servers_so_far, -1))
        shutdown(keeper->server.socket, SHUT_RDWR);
}
