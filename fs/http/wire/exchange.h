/* One request and its reply, on the thread of its connection. */
#pragma once

#include "convert/base/vector.h"
#include "fs/http/wire/reply.h"

#include <stdatomic.h>

/* Bytes that all requests draw on. */
struct allowance {
    const char *noun;
    uint64_t limit;
    _Atomic uint64_t used;
};

/* What the requests of one server share. */
struct commons {
    struct allowance memory, disk;
    atomic_bool is_cut_short; /* the server is ending, and can wait for no more */
};

/* A small one stays in memory. */
struct body {
    uint64_t limit, size;
    struct buffer bytes;
    int file; /* -1, or it has all of the body */
};

struct exchange {
    struct commons *commons;
    struct MHD_Connection *connection;
    int socket;
    const char *method, *path;
    bool is_excess;         /* its connection is past the limit */
    double began, deadline; /* of the work on it */
    struct body body;
    struct http_reply reply;
    uint64_t memory, disk; /* its part of each allowance */

    /* What the reply depends on. `release`, unless NULL, gets it when the exchange has ended. */
    void *state;
    void (*release)(void *state);
};

void exchange_deinit(struct exchange *exchange);

/* NULL if the request has none. */
const char *exchange_header(const struct exchange *exchange, const char *name);

/* The password of basic authentication, from malloc, or NULL. */
char *exchange_password(const struct exchange *exchange);

/* Appends each name in the URL's query, and its value after it. A name alone has an empty one. */
bool exchange_arguments(const struct exchange *exchange, string_list *words, struct error *error);

/* False if the client has left, the deadline has passed (ERROR_BUSY), or the server is ending. */
bool exchange_goes_on(const struct exchange *exchange, struct error *error);

/* Fails with ERROR_LIMIT if the request alone needs too much, and with ERROR_BUSY if others have
 * it. */
bool exchange_set_memory(struct exchange *exchange, uint64_t bytes, struct error *error);
bool exchange_add_disk(struct exchange *exchange, uint64_t bytes, struct error *error);

bool exchange_check_size(const struct exchange *exchange, uint64_t size, struct error *error);
bool exchange_receive(struct exchange *exchange, struct span bytes, struct error *error);

/* Gives back all of the disk but what the reply takes. */
void exchange_drop_body(struct exchange *exchange);

/* These make the body be in `bytes`, or in `file` and ready to be read from its start. */
bool body_into_memory(struct body *body, struct error *error);
bool body_into_file(struct body *body, struct error *error);

/* Makes the reply, which has its body or its whole file, heed Range and If-None-Match. */
void exchange_send_file(struct exchange *exchange, const char *type, uint64_t digest);
