/* The life of a server: `gsymfs mount --attach`, which is also what a keeper starts. */
#pragma once

#include "fs/cli/command.h"

enum status become_server(struct options *options);
