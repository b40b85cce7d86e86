/* What the files of this folder share. Nothing outside it sees this. */
#pragma once

#include "convert/base/expiring.h"
#include "fs/mount/names/readers.h"
#include "fs/resolve/control/control_socket.h"

struct service {
    struct resolver *resolver;
    struct readers readers;
    struct control_socket *control;
    bool takes_commands;
    atomic_bool is_taking_inbox;
    struct expiring lookers; /* threads that have just looked up a file, each with its process */
};
