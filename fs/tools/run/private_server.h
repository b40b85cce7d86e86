/* Serves files over loopback to those who know its URL, which has a secret in it. */
#pragma once

#include "convert/base/error.h"

enum { PRIVATE_URL_SIZE = 64 };

/* Set the first two, and zero the rest. */
struct private_server {
    /* Gives a descriptor, which the server closes, or -1. `path` is what follows the URL. */
    int (*open_file)(void *context, const char *path);
    void *context;

    int listener;
    char url[PRIVATE_URL_SIZE];
};

/* fs/http has these, and stands on the tools, so they are handed down. */
struct private_server_calls {
    /* Chooses the URL. Requests then wait for `start`, which may follow a fork. */
    bool (*listen)(struct private_server *server, struct error *error);

    /* Answers one request at a time, on a thread of its own, until the process ends. */
    bool (*start)(struct private_server *server, struct error *error);
};
