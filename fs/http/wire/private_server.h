/* The server that `run` gives a debugger. */
#pragma once

#include "fs/tools/run/private_server.h"

extern const struct private_server_calls private_server_calls;
