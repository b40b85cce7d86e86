/* What the files of this folder share. Nothing outside it sees this. */
#pragma once

#include "fs/mount/names/readers.h"
#include "fs/resolve/control/control_socket.h"

enum { LOOKER_SLOTS = 61 };

/* A thread that has just looked up a file, and was identified for that. */
struct looker {
    pid_t thread, process;
    uint32_t uid, gid;
    uint64_t fingerprint;
    double until;
};

struct service {
    struct resolver resolver;
    struct readers readers;
    struct control_socket *control;
    bool takes_commands;
    pthread_mutex_t lookers_lock;
    struct looker lookers[LOOKER_SLOTS]; /* by thread */
};
