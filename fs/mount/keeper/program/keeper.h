/* The keeper's state. It has one thread. */
#pragma once

#include "fs/mount/keeper/program/device.h"
#include "fs/mount/keeper/program/holdings.h"
#include "fs/mount/keeper/program/launch.h"
#include "fs/mount/keeper/setup.h"

enum { MAX_GUESTS = 16 };

/* A trusted peer that has not claimed the mount: a command, or a server that prepares itself. */
struct guest {
    int socket;
    pid_t child; /* if the keeper has started it */
    bool wants_restart;
    int recipe; /* for that restart */
};

/* The peer that has claimed the mount. It serves once facts.is_served is set. */
struct server {
    int socket;
    int lifeline; /* closes as it dies, even if one of its threads is stuck in the kernel */
    pid_t child;
    int status;              /* once the child has been collected; else -1 */
    int64_t busy_time;       /* when it last asked for more time */
    char loss[TROUBLE_SIZE]; /* what it could not take over */
};

struct keeper {
    struct keeper_setup setup;
    struct keeper_facts facts;
    struct device device;
    int signals;
    int ledger;
    struct holdings descriptors, closed_handles;

    struct server server;
    pid_t slow_to_die; /* an earlier server, whose cause of death is yet to be logged */
    int64_t servers_so_far;
    int64_t unserved_since;

    struct guest guests[MAX_GUESTS];
    struct launch launch;
    struct guest asker;  /* the command for which the launch is, if any */
    int64_t launch_time; /* of the last */
    int64_t pause;       /* before the next start, after failures in a row; else 0 */
    int final_status;    /* once the keeper is to end; else -1 */

    /* Once the mount has ended. */
    int64_t end_time;
    bool is_secured, has_lost; /* what a server has said of the cache */
};

#define NO_GUEST ((struct guest){.socket = -1, .recipe = -1})
#define NO_SERVER ((struct server){.socket = -1, .lifeline = -1, .status = -1})
