/* What the files of this folder share. Nothing outside it sees this. */
#pragma once

#include "fs/service/control/control_socket.h"
#include "fs/service/names/readers.h"

struct service {
    struct resolver resolver;
    struct readers readers;
    struct control_socket *control;
};
